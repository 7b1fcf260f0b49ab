// Our own drain. Talos's gives up on a budget after five minutes and goes on, and kubectl's ignores priority.
import { Unreachable } from "../../cluster/errors";
import { objectPath } from "../../cluster/kube/client";
import {
  budgets,
  isReady,
  type Kind,
  nameOf,
  nodes,
  persistentVolumes,
  type Pod,
  pods,
  volumeAttachments,
} from "../../cluster/kube/kinds";
import { hasStatus } from "../../cluster/kube/transport";
import { formatDuration, groupBy, listSome } from "../../cluster/values";
import { declaredLastReplicas } from "../../gates/core";
import { budgetsOf, isEvictable, isInstanceManager } from "../../gates/evictable";
import { Look } from "../../gates/look";
import type { Attempt, Run } from "../step";
import { type Condition, GaveUp, type WaitOptions } from "../waiting";
import { confirmSafe, tendChores } from "./gating";

/** Storage goes last whatever its priority: its budget is not lifted while a volume is in use. */
function servesStorage(pod: Pod): boolean {
  return isInstanceManager(pod) || /^rook-ceph-(osd|mon|mds)$/.test(pod.metadata.labels.app ?? "");
}

/** The pods that a drain removes, in the order of removal: lowest priority first, so that writers stop before their storage. */
export function drainTiers(onNode: Pod[]): { workloads: Pod[][]; storage: Pod[] } {
  const leaving = onNode.filter(isEvictable).sort((a, b) => a.spec.priority - b.spec.priority);
  const tiers = groupBy(leaving, (pod) => (servesStorage(pod) ? undefined : String(pod.spec.priority)));
  return { workloads: [...tiers.values()], storage: leaving.filter(servesStorage) };
}

export async function emptyNode(run: Run, attempt: Attempt): Promise<void> {
  const { node } = attempt.work;
  const { drain: limit } = run.settings.timeouts;
  let deadline = performance.now() + limit;
  const wait = (condition: Condition, options?: WaitOptions): Promise<void> =>
    run.until(deadline - performance.now(), condition, options).catch((error: unknown) => {
      if (!(error instanceof GaveUp)) throw error;
      throw new Error(`the drain gave up after ${formatDuration(limit)} waiting for ${error.awaited}`);
    });
  const onNode = { ...pods, fieldSelector: `spec.nodeName=${node}` };
  const listOnNode = (): Promise<Pod[]> => run.insist(() => new Look(run.cluster).list(onNode));
  const evict = (tier: Pod[]): Promise<void> => {
    const goneFrom = gone(run, attempt, tier);
    return wait(goneFrom(pods), { confirm: goneFrom(onNode) });
  };

  // Twice, since a pod can be bound just as the cordon lands. One that tolerates the cordon is not chased further.
  let found: Pod[] = [];
  for (let pass = 0; pass < 2; pass++) {
    const seen = new Set(found.map(({ metadata }) => metadata.uid));
    found = await listOnNode();
    for (const tier of drainTiers(found.filter(({ metadata }) => !seen.has(metadata.uid))).workloads) await evict(tier);
  }

  await wait((look) => stillAttached(attempt, look));
  const { storage } = drainTiers(found);
  if (storage.length === 0) return;
  // Waiting for a rebuild is not the drain's own slowness.
  const left = deadline - performance.now();
  await confirmSafe(run, attempt);
  deadline = performance.now() + left;
  await evict(storage);
}

function gone(run: Run, attempt: Attempt, tier: Pod[]): (list: Kind<Pod>) => Condition {
  const uids = new Set(tier.map((pod) => pod.metadata.uid));
  const removed = new Set<string>();
  return (list) => async (look) => {
    await tendChores(run, look);
    const present = (await look.list(list)).filter((pod) => uids.has(pod.metadata.uid));
    const refusals: string[] = [];
    for (const pod of present.filter(({ metadata }) => !metadata.deletionTimestamp && !removed.has(metadata.uid))) {
      run.signal.throwIfAborted();
      const refusal = await remove(run, attempt, look, pod);
      if (refusal) refusals.push(`${nameOf(pod)} (${refusal})`);
      else removed.add(pod.metadata.uid);
    }
    if (refusals.length > 0) return `a budget to release ${listSome(refusals, 3)}`;
    if (present.length === 0 || (await isKnownDown(attempt, look))) return undefined;
    return `pods to stop: ${listSome(present.map(nameOf), 3)}`;
  };
}

/** Gives the reason if the eviction is refused for now. */
async function remove(run: Run, attempt: Attempt, look: Look, pod: Pod): Promise<string | undefined> {
  const { kube } = run.cluster;
  const { name, namespace, uid } = pod.metadata;
  const deleteOptions = { preconditions: { uid } };
  const covering = budgetsOf(pod, await look.list(budgets)).map(nameOf);
  try {
    const isAccepted = covering.length > 0 && covering.every((budget) => run.settings.outages.budgets.includes(budget));
    // Longhorn never lifts its budget for a volume's last replica, so a declared outage has to go past it.
    const lastReplicas = isInstanceManager(pod)
      ? await declaredLastReplicas(look, run.settings, attempt.work.node)
      : [];
    if (isAccepted || lastReplicas.length > 0) {
      await kube.delete(pods, pod.metadata, deleteOptions);
    } else {
      const body = { apiVersion: "policy/v1", kind: "Eviction", metadata: { name, namespace }, deleteOptions };
      await kube.transport.send(`${objectPath(pods, pod.metadata)}/eviction`, { method: "POST", body });
    }
    return undefined;
  } catch (error) {
    if (hasStatus(error, 404)) return undefined;
    // KubeVirt's webhook refuses in this way what it must move itself. The API is well, and the other pods can go.
    if (error instanceof Unreachable) {
      const refusal = /admission webhook .* denied the request.*/s.exec(error.message);
      if (refusal) return refusal[0];
    }
    if (hasStatus(error, 429)) return error.causes.join("; ");
    if (hasStatus(error, 403) && error.message.includes("being terminated")) return "its namespace is being deleted";
    throw error;
  }
}

/** Nothing on such a node ever confirms that a pod has stopped. One that merely falters in its drain is waited for. */
async function isKnownDown(attempt: Attempt, look: Look): Promise<boolean> {
  const { node: name } = attempt.work;
  const isUp = (await look.list(nodes)).some((node) => node.metadata.name === name && isReady(node));
  return !isUp && attempt.turn("pre").excused.includes(name);
}

async function stillAttached(attempt: Attempt, look: Look): Promise<string | undefined> {
  const { node: name } = attempt.work;
  if (await isKnownDown(attempt, look)) return undefined;
  const attached = (await look.list(volumeAttachments)).filter(({ spec }) => spec.nodeName === name);
  if (attached.length === 0) return undefined;

  const staying = (await look.list(pods)).filter((pod) => pod.spec.nodeName === name);
  const claimsInUse = new Set(
    staying.flatMap(({ metadata, spec }) =>
      spec.volumes.map((volume) => {
        const claim = volume.ephemeral ? `${metadata.name}-${volume.name}` : volume.persistentVolumeClaim?.claimName;
        return `${metadata.namespace}/${claim}`;
      }),
    ),
  );
  const allNodes = await look.list(nodes);
  const mounted = allNodes.find((node) => node.metadata.name === name)?.status.volumesInUse ?? [];
  // With no other node to run on, the CSI attacher has itself been evicted, and unmounting is all that can happen.
  const canDetach = allNodes.some((node) => isReady(node) && !node.spec.unschedulable);
  const attachedNames = new Set(attached.map(({ spec }) => spec.source.persistentVolumeName));
  const leaving = (await look.list(persistentVolumes))
    .filter(({ metadata }) => attachedNames.has(metadata.name))
    .filter(({ spec }) => !claimsInUse.has(`${spec.claimRef?.namespace}/${spec.claimRef?.name}`))
    .filter(({ spec }) => canDetach || mounted.some((volume) => volume.endsWith(`^${spec.csi?.volumeHandle}`)));
  return leaving.length === 0 ? undefined : `volumes to detach: ${listSome(leaving.map(nameOf), 3)}`;
}
