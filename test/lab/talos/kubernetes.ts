// What Talos itself does in Kubernetes around an upgrade.
import { setTimeout as sleep } from "node:timers/promises";
import type { V1Node, V1Pod } from "@kubernetes/client-node";
import type { Host } from "../host";

const CORDON_MARK = "talos.dev/cordoned";
/** Five minutes on a real node. */
const DRAIN_PATIENCE = 4_000;
const POLL_INTERVAL = 150;

/** The API server may be down with another node. */
export async function kube<Body>(host: Host, method: string, path: string, body?: unknown) {
  const reply = await host.kube(method, path, body).catch(() => ({ status: 0, body: undefined }));
  return { status: reply.status, body: reply.status >= 200 && reply.status < 300 ? (reply.body as Body) : undefined };
}

async function until(signal: AbortSignal, isDone: () => Promise<boolean>): Promise<void> {
  while (!signal.aborted && !(await isDone())) await sleep(POLL_INTERVAL);
}

/** `edit` says whether it changed the Node. */
function editNode(host: Host, signal: AbortSignal, edit: (node: V1Node) => boolean): Promise<void> {
  const path = `/api/v1/nodes/${host.name}`;
  return until(signal, async () => {
    const { body: node } = await kube<V1Node>(host, "GET", path);
    return node !== undefined && (!edit(node) || (await kube(host, "PUT", path, node)).status === 200);
  });
}

/** Talos marks its own cordon, and leaves anyone else's as it is. An eviction that is refused only delays it. */
export async function cordonAndDrain(host: Host, warn: (text: string) => void): Promise<void> {
  await editNode(host, AbortSignal.timeout(DRAIN_PATIENCE), (node) => {
    if (node.spec?.unschedulable) return false;
    node.spec = { ...node.spec, unschedulable: true };
    node.metadata = { ...node.metadata, annotations: { ...node.metadata?.annotations, [CORDON_MARK]: "true" } };
    return true;
  });
  const { body } = await kube<{ items: V1Pod[] }>(
    host,
    "GET",
    `/api/v1/pods?fieldSelector=spec.nodeName%3D${host.name}`,
  );
  const evictable = (body?.items ?? []).filter(({ metadata }) => {
    const owner = metadata?.ownerReferences?.find(({ controller }) => controller);
    return owner && owner.kind !== "DaemonSet" && !metadata?.annotations?.["kubernetes.io/config.mirror"];
  });
  await Promise.all(evictable.map((pod) => evict(host, pod, warn)));
}

async function evict(host: Host, pod: V1Pod, warn: (text: string) => void): Promise<void> {
  const { name, namespace, uid } = pod.metadata!;
  const path = `/api/v1/namespaces/${namespace}/pods/${name}`;
  const eviction = { apiVersion: "policy/v1", kind: "Eviction", metadata: { name, namespace } };
  const patience = AbortSignal.timeout(DRAIN_PATIENCE);
  await until(patience, async () => (await kube(host, "POST", `${path}/eviction`, eviction)).status !== 429);
  await until(patience, async () => (await kube<V1Pod>(host, "GET", path)).body?.metadata?.uid !== uid);
  if (patience.aborted) warn(`WARNING: failed to evict pod ${namespace}/${name}`);
}

export function liftOwnCordon(host: Host, signal: AbortSignal): Promise<void> {
  return editNode(host, signal, (node) => {
    if (!node.metadata?.annotations?.[CORDON_MARK]) return false;
    delete node.metadata.annotations[CORDON_MARK];
    delete node.spec?.unschedulable;
    return true;
  });
}

export function untilReady(host: Host, signal: AbortSignal): Promise<void> {
  return until(signal, async () => {
    const status = (await kube<V1Node>(host, "GET", `/api/v1/nodes/${host.name}`)).body?.status;
    const isReady = status?.conditions?.some(({ type, status }) => type === "Ready" && status === "True");
    return isReady === true && status?.nodeInfo?.bootID === host.bootId;
  });
}
