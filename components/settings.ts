import { z } from "zod";
import { projectPath } from "../cluster/paths";
import { listOf, nodeName, version } from "../cluster/values";
import { gateSettings } from "../gates/all";
import { operationName } from "../gates/gate";
import { policy } from "../gates/policy";
import { footprintSettings } from "./footprint-settings";
import { lifecycleSettings } from "./operations/lifecycle-settings";
import { maintenanceWindow } from "./windows";

function credentials(tool: string): z.ZodPrefault<z.ZodType<{ path?: string; context?: string }>> {
  const choice = z.strictObject({
    path: projectPath.optional().describe(`The file. By default the one that ${tool} would use.`),
    context: z.string().optional().describe("By default the file's current context."),
  });
  return choice.prefault({}).describe(`The credentials to use, as for ${tool}.`);
}

const anyCase = (value: unknown): unknown => (typeof value === "string" ? value.trim().toLowerCase() : value);
const hook = (when: string): z.ZodOptional<z.ZodString> =>
  z.string().optional().describe(`A shell command run ${when}.`);

/** Everything in the stack's config that a step needs. */
export const settings = policy.extend({
  operation: z.preprocess(anyCase, operationName).default("upgrade").describe("What to do."),
  version: version.optional().describe("The target. By default the inventory's."),
  nodes: listOf(nodeName).describe("The nodes to act on. By default all."),
  request: z.coerce
    .string()
    .optional()
    .describe("A label for an operation with no end state to compare, such as a reboot. It is done once for each."),
  approve: z.coerce.string().trim().toLowerCase().optional().describe("The digest of the only work that may run."),
  acknowledgeRollback: z.coerce
    .number()
    .int()
    .optional()
    .describe("The number of a rollback's run. Allows upgrading again to what it undid."),
  clusterId: z.string().optional().describe("Moves the stack to the cluster with this ID, as after rebuilding it."),
  kubeconfig: credentials("kubectl"),
  talosconfig: credentials("talosctl"),
  rebootMode: z
    .preprocess(anyCase, z.enum(["default", "powercycle"]))
    .default("default")
    .describe("`powercycle` goes through the firmware, and so proves that the node can boot from cold."),
  onlyIfPending: z.boolean().default(false).describe("For `reboot`: only nodes that have asked for one."),
  ignoreWorkloads: listOf(z.string().trim()).describe(
    "Workloads, as namespace/name, whose recovery is not waited for.",
  ),
  maxNodes: z.number().int().min(1).optional().describe("At most this many nodes in one run. The rest are listed."),
  windows: listOf(maintenanceWindow).describe("When a node may be cordoned. By default at any time."),
  snapshots: projectPath.prefault(".paceline/snapshots").describe("The folder for etcd snapshots."),
  namespace: z.string().default("kube-system").describe("Where repair pods run. It must allow hostPath volumes."),
  hooks: z
    .strictObject({
      beforeRun: hook("once the lock is held, before the first node"),
      beforeNode: hook("before each node's gates"),
      afterNode: hook("after each node, even one that failed"),
      afterRun: hook("at the end, even after a failure"),
    })
    .prefault({})
    .describe("Your own commands. One that fails stops the roll."),
  ...gateSettings,
  ...lifecycleSettings,
  ...footprintSettings,
});
export type Settings = z.infer<typeof settings>;
