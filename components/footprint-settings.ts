import { z } from "zod";
import { listOf } from "../cluster/values";

const name = z
  .string()
  .trim()
  .toLowerCase()
  .regex(/^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$/, "not a Kubernetes name: use letters, digits, dots and hyphens");
const words = z.array(z.string().trim()).min(1);

const right = z.strictObject({
  apiGroups: words.describe('As in a Role. The core group is "".'),
  resources: words.describe("As in a Role."),
  verbs: words.describe("As in a Role."),
  resourceNames: words.optional().describe("By default all."),
  namespace: name.optional().describe("By default the whole cluster."),
});
export type Right = z.infer<typeof right>;

const footprint = z.strictObject({
  serviceAccount: name.default("paceline").describe("The name of the account, and of its roles and bindings."),
  cephToolbox: listOf(name).describe("Namespaces in which it may run commands in pods, for Rook's toolbox."),
  openbao: z.boolean().default(false).describe("Allow port-forwards in openbao.namespace. Key shares imply this."),
  kured: z
    .string()
    .trim()
    .regex(/^[a-z0-9-]+\/[a-z0-9.-]+$/, "write namespace/name, such as kube-system/kured")
    .optional()
    .describe("The DaemonSet that carries kured's lock, as namespace/name."),
  longhorn: name.default("longhorn-system").describe("Longhorn's namespace, for outages.volumes and membership."),
  membership: z.boolean().default(false).describe("Allow the operations add, replace and rebuild."),
  rights: listOf(right).describe("Further rights, such as for gates of your own."),
});
export type Footprint = z.infer<typeof footprint>;

const fromSwitch = (value: unknown): unknown => (value === true ? {} : value === false ? undefined : value);

export const footprintSettings = {
  footprint: z
    .preprocess(fromSwitch, footprint.optional())
    .optional()
    .describe("Declares `namespace`, and a ServiceAccount with the rights that a roll needs. `true` for the defaults."),
};
