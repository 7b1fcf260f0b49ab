// Nodes that have left Kubernetes. Longhorn keeps their entries and replicas until a client deletes them, and its webhook
// says when one may.
import { createServer } from "node:https";
import { json } from "node:stream/consumers";
import type { LabContext } from "../context";
import { listen } from "../ports";
import { API, NAMESPACE } from "./resources";

type Placed = { spec: { nodeID: string } };
export type Entry = {
  metadata: { name: string };
  spec: { allowScheduling: boolean };
  status: { conditions: { type: string; status: string; reason: string }[] };
};

/** The webhook's answer to the deletion of a Longhorn Node, if it is no. */
export function refuseDeletion(
  { metadata, spec, status }: Entry,
  replicas: number,
  engines: number,
): string | undefined {
  const ready = status.conditions.find(({ type }) => type === "Ready");
  const isAbsent = ["KubernetesNodeGone", "ManagerPodMissing"].includes(ready?.reason ?? "");
  if (isAbsent && !spec.allowScheduling && replicas + engines === 0) return undefined;
  return (
    `could not delete node ${metadata.name} with node ready condition is ${ready?.status}, reason is ${ready?.reason}, ` +
    `node schedulable ${spec.allowScheduling}, and ${replicas} replica, ${engines} engine running on it`
  );
}

export class Departures {
  /** By node, while its entry is there. */
  readonly entries = new Map<string, { allowScheduling: boolean }>();
  private hasStarted = false;

  constructor(
    private readonly lab: LabContext,
    private readonly onChange: () => void,
    private readonly onReplicaDeleted: (name: string) => void,
  ) {}

  add(node: string): void {
    this.entries.set(node, { allowScheduling: true });
    // Few labs lose a node, and the others are spared the watches.
    if (!this.hasStarted) void this.lab.life.background(() => this.start());
    this.hasStarted = true;
  }

  private async start(): Promise<void> {
    const { watch, pki, kube, life } = this.lab;
    const [replicas, engines] = [watch<Placed>(`${API}/replicas`), watch<Placed>(`${API}/engines`)];
    replicas.on(({ metadata, spec }, isDeleted) => {
      if (isDeleted && this.entries.has(spec.nodeID)) this.onReplicaDeleted(metadata.name);
    });
    watch<Entry>(`${API}/nodes`).on(({ metadata: { name }, spec }, isDeleted) => {
      if (isDeleted) this.entries.delete(name);
      else if (this.entries.has(name) && !spec.allowScheduling) this.entries.set(name, { allowScheduling: false });
      this.onChange();
    });
    await Promise.all([replicas.synced, engines.synced]);

    const server = createServer(pki.server, async (incoming, response) => {
      const { request, ...review } = (await json(incoming)) as { request: { uid: string; oldObject: Entry } };
      const count = (all: Placed[]) => all.filter(({ spec }) => spec.nodeID === request.oldObject.metadata.name).length;
      const message = refuseDeletion(request.oldObject, count(replicas.all()), count(engines.all()));
      const answer = { uid: request.uid, allowed: !message, status: message && { code: 422, message } };
      response
        .writeHead(200, { "content-type": "application/json" })
        .end(JSON.stringify({ ...review, response: answer }));
    });
    const url = `https://127.0.2.2:${await listen(server.unref(), "127.0.2.2")}/`;
    life.signal.addEventListener("abort", () => server.close().closeAllConnections());
    const webhook = {
      name: "validator.longhorn.io",
      admissionReviewVersions: ["v1"],
      sideEffects: "None",
      clientConfig: { url, caBundle: Buffer.from(pki.ca.cert).toString("base64") },
      rules: [{ apiGroups: ["longhorn.io"], apiVersions: ["*"], resources: ["nodes"], operations: ["DELETE"] }],
    };
    const kind = "ValidatingWebhookConfiguration";
    await kube.apply([
      { apiVersion: "admissionregistration.k8s.io/v1", kind, metadata: { name: NAMESPACE }, webhooks: [webhook] },
    ]);
  }
}
