// The stack's config for monitoring, OpenBao, fences and the webhook. Parsing it registers its secrets for redaction.
import { z } from "zod";
import type { Endpoint } from "../../cluster/http";
import { keyShare } from "../../cluster/openbao";
import { projectPath } from "../../cluster/paths";
import { keepPrivate } from "../../cluster/privacy";
import { duration, listOf, listSome, nodeName } from "../../cluster/values";
import { anchored, vitalAlertsCovered } from "./matchers";

/** A key with nothing under it counts as absent. */
function section<Shape extends z.ZodRawShape>(
  shape: Shape,
): z.ZodPrefault<z.ZodType<z.output<z.ZodObject<Shape, z.core.$strict>>>> {
  return z.preprocess((value) => value ?? {}, z.strictObject(shape)).prefault({});
}

const lowerCase = (value: unknown): unknown => (typeof value === "string" ? value.trim().toLowerCase() : value);

const objectName = z
  .string()
  .trim()
  .toLowerCase()
  .regex(/^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$/, "not a Kubernetes name: use letters, digits, dots and hyphens");

const labelName = z.string().regex(/^[a-zA-Z_]\w*$/, "not a label name: use letters, digits and underscores");

function privateUrl(label: string): z.ZodType<string> {
  return z.url({ protocol: /^https?$/, error: "write a URL that begins with http:// or https://" }).transform((url) => {
    keepPrivate(url, label);
    keepPrivate(new URL(url).password, "password");
    return url;
  });
}

function endpoint(name: string): z.ZodOptional<z.ZodType<Endpoint>> {
  const place = z.strictObject({
    url: privateUrl(`${name} URL`).optional().describe("Its URL, which may hold a user and a password."),
    service: z
      .string()
      .trim()
      .regex(/^[a-z0-9-]+\/[a-z0-9-]+:[a-z0-9-]+$/, "write namespace/name:port, such as monitoring/prometheus-k8s:web")
      .optional()
      .describe("Its Service, as namespace/name:port, to reach it through the Kubernetes API server."),
    scheme: z.enum(["http", "https"]).default("http").describe("What the Service's port speaks."),
    path: z
      .string()
      .regex(/^(\/[\w-][\w.-]*)*\/?$/, "write a path such as /alertmanager")
      .default("")
      .describe("The route prefix behind the Service, if it has one."),
  });
  const either = place.transform(({ url, service, scheme, path }, context): Endpoint => {
    if ((url === undefined) === (service === undefined)) context.addIssue("give either url or service");
    if (url !== undefined) return { url };
    const [namespace = "", serviceName = "", port = ""] = service?.split(/[/:]/) ?? [];
    return { namespace, service: serviceName, port, scheme, path: path.replace(/\/$/, "") };
  });
  const shorthand = (value: unknown): unknown => (typeof value === "string" ? { url: value } : value);
  return z.preprocess(shorthand, either).optional().describe(`Where ${name} is: a URL, or a Service.`);
}

const matcher = z
  .strictObject({
    name: labelName.describe("The alert's label."),
    value: z.string({ error: "write the value as text, in quotes" }).trim().describe("Its value, or a pattern."),
    matchType: z.enum(["=", "!=", "=~", "!~"]).default("=").describe("Equal, not equal, matching, not matching."),
  })
  .superRefine(({ name, value, matchType }, context) => {
    try {
      if (name === "alertname" && matchType.endsWith("~")) anchored(value);
    } catch {
      const message = "Paceline cannot tell which alerts this pattern covers. List their names, as A|B";
      context.addIssue({ code: "custom", path: ["value"], message, continue: false });
    }
  });

const matchers = listOf(matcher).superRefine((list, context) => {
  const vital = vitalAlertsCovered(list);
  if (vital.length === 0) return;
  context.addIssue(
    `would silence ${listSome(vital, 3)}. Alerts about quorum, lost data and full disks are never silenced: ` +
      "add or narrow a matcher on alertname, so that it names only what a reboot is expected to cause",
  );
});

const longEnough = duration.pipe(z.number().min(3_000, "write 3s or more"));

export const customSilence = z.strictObject({
  matchers: matchers.describe("All must match. One must be on alertname."),
  maxDuration: longEnough.optional().describe("In place of silences.maxDuration."),
  nodeLabel: labelName.default("node").describe("An alert that has this label is silenced only for the node in hand."),
  clusterWide: z.boolean().default(false).describe("Silence it whichever node it names."),
});

export const fencedKind = z.enum(["deployment", "statefulset"]);

const fence = z.strictObject({
  kind: z.preprocess(lowerCase, fencedKind).default("deployment").describe("Deployment or StatefulSet."),
  namespace: objectName.describe("The workload's namespace."),
  name: objectName.describe("The workload's name."),
  nodes: listOf(nodeName).describe("Only for these nodes. By default for every node, wherever its pods run."),
});
export type Fence = z.infer<typeof fence>;

export const servicePolicy = {
  monitoring: section({ alertmanager: endpoint("Alertmanager"), prometheus: endpoint("Prometheus") }).describe(
    "Where the monitoring is. Naming Alertmanager turns silences on.",
  ),
  silences: section({
    groups: listOf(z.preprocess(lowerCase, z.enum(["node", "ceph"])))
      .prefault(["node", "ceph"])
      .describe("The shipped groups to use. The Ceph group is held only for a node that runs Rook's daemons."),
    custom: listOf(customSilence).describe("Silences of your own."),
    maxDuration: longEnough.prefault("1h").describe("The longest that one node is silenced, so a stuck roll pages."),
    lease: longEnough.prefault("5m").describe("How long a silence outlives a run that was killed."),
  }).describe("Alertmanager silences, held for one node at a time."),
  blockingAlerts: listOf(z.string().trim().min(1)).describe("Alerts, by name, that hold up the next node."),
  openbao: section({
    shares: listOf(keyShare).describe("Unseal key shares, in base64 or hex. Set them with --secret."),
    initFile: projectPath.optional().describe("What `bao operator init` printed, in any format. Only shares are kept."),
    namespace: objectName.default("openbao").describe("The only namespace whose pods are given the shares."),
    appName: objectName.default("openbao").describe("The servers' app.kubernetes.io/name label."),
    port: z.int().min(1).max(65_535).default(8200).describe("The servers' API port."),
    tls: section({
      enabled: z.boolean().optional().describe("By default, on with caFile or where the pod names its port https."),
      caFile: projectPath.optional().describe("Verify each server's certificate against this CA."),
      serverName: z.string().optional().describe("The name in that certificate. By default 127.0.0.1."),
    }).describe("TLS inside the port-forward to each pod."),
  }).describe("How to unseal OpenBao. Its replicas are checked whether or not this is set."),
  fences: listOf(fence).describe("Workloads to scale to zero, in this order, while a node is out."),
  webhook: privateUrl("webhook URL").optional().describe("A URL that is sent JSON as the run goes on."),
};
