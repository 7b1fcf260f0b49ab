// What taking one node down would do to each volume.
import { isHealthyReplica } from "../../../cluster/longhorn";
import { groupBy, listSome } from "../../../cluster/values";
import { type Finding, holdUp, type Turn } from "../../gate";
import type { Look } from "../../look";
import type { Policy } from "../../policy";
import { count, destroysData, mendedBefore, outageConfig } from "../turn";
import { mayShareNode, possibleHosts, reachableReplicas } from "./healing";
import {
  holdsData,
  isDeclared,
  isNodeUp,
  isShared,
  nodesOf,
  readStorage,
  rebuildProgress,
  type Storage,
  titleOf,
  usableReplicas,
  type VolumeView,
} from "./storage";

export function judgeRemovals(storage: Storage, turn: Turn, minReplicas: number): Finding[] {
  const ties = storage.volumes.flatMap((view) =>
    [...new Set([...nodesOf(view.replicas), view.volume.status.currentNodeID])].map((node) => ({ node, view })),
  );
  const tiedTo = groupBy(ties, ({ node }) => node);

  return turn.subjects.flatMap(({ name: node }) => {
    const removal = { node, storage, turn, minReplicas, mended: mendedBefore(turn, node) };
    return (tiedTo.get(node) ?? []).flatMap(({ view }) => {
      const finding = judgeLastReplica(view, removal) ?? judgeHangingDrain(view, removal);
      return finding ? [{ ...finding, node, found: `${titleOf(view)} ${finding.found}` }] : [];
    });
  });
}

/** For the preview: the replicas that go for good with each subject. */
export function judgeLosses({ volumes }: Storage, turn: Turn): Finding[] {
  if (!destroysData(turn)) return [];
  const held = groupBy(
    volumes.flatMap(({ name, replicas }) => [...nodesOf(replicas)].map((node) => ({ node, name }))),
    ({ node }) => node,
  );
  return turn.subjects.flatMap(({ name: node }): Finding[] => {
    const names = held.get(node)?.map(({ name }) => name);
    if (!names) return [];
    const found = `${turn.operation} destroys the replicas on ${node} of ${count(names.length, "volume")}`;
    return [{ verdict: "warn", node, found: `${found}: ${listSome(names, 50)}` }];
  });
}

/** The volumes, declared as outages, for whose sake Longhorn will never let this node's instance manager go. */
export async function declaredLastReplicas(look: Look, policy: Policy, node: string): Promise<string[]> {
  const storage = await readStorage(look);
  if (!storage) return [];
  const turn = { policy, phase: "pre" as const, excused: [node] };
  return storage.volumes
    .filter((view) => isDeclared(view, turn) && nodesOf(view.replicas).has(node))
    .filter((view) => usableReplicas(view, storage, turn).every(({ spec }) => spec.nodeID === node))
    .map(({ name }) => name);
}

interface Removal {
  node: string;
  storage: Storage;
  turn: Turn;
  minReplicas: number;
  mended: Set<string>;
}

function judgeLastReplica(
  view: VolumeView,
  { node, storage, turn, minReplicas, mended }: Removal,
): Finding | undefined {
  if (!holdsData(view)) return undefined;
  const usable = usableReplicas(view, storage, turn);
  const elsewhere = nodesOf(usable);
  const isUsableHere = elsewhere.delete(node);
  const isAttached = view.volume.status.state === "attached";
  const isShort = usable.length < view.volume.spec.numberOfReplicas;

  // A mended node brings back the replica that it kept, or has one rebuilt if the volume is in use.
  for (const replica of view.replicas) {
    if (mended.has(replica.spec.nodeID) && isHealthyReplica(replica)) elsewhere.add(replica.spec.nodeID);
  }
  if (isAttached && isShort && mended.size > 0) {
    for (const host of possibleHosts(view, storage, turn)) if (mended.has(host)) elsewhere.add(host);
  }
  // Longhorn rebuilds no detached volume, so what the nodes before this one held of it will be gone.
  if (destroysData(turn) && !isAttached) {
    for (const { name } of turn.subjects) {
      if (name === node) break;
      elsewhere.delete(name);
    }
  }
  if (elsewhere.size >= minReplicas) return undefined;

  if (destroysData(turn) && elsewhere.size === 0) {
    if (!nodesOf(view.replicas).has(node)) return undefined;
    const fix = "Give it a replica elsewhere. If the data is lost already, delete the volume or restore it.";
    // Just after a volume has moved, its new engine has yet to vouch for the other replicas.
    const mayBeVouchedFor = isAttached && view.replicas.some((r) => r.spec.nodeID !== node && isHealthyReplica(r));
    return { verdict: mayBeVouchedFor ? holdUp(turn) : "block", found: `would lose its only data with ${node}`, fix };
  }
  // A replica that is out of use already is not lost by a reboot, unless the node's return is about to revive it.
  const isInDoubt = isAttached && view.replicas.some((r) => r.spec.nodeID === node && isHealthyReplica(r));
  if (!isUsableHere && !(isInDoubt && !turn.excused.includes(node))) return undefined;
  if (isDeclared(view, turn)) {
    return elsewhere.size === 0 ? { verdict: "warn", found: `goes offline with ${node}, as declared` } : undefined;
  }

  const found =
    elsewhere.size === 0
      ? `has no usable replica outside ${node}`
      : `has usable replicas on ${count(elsewhere.size, "other node")}, and ${minReplicas} are required`;
  if (rebuildProgress(view) !== undefined) return { verdict: "wait", found: `${found} until its rebuild ends` };
  if (elsewhere.size === 0 && minReplicas === 1 && isMovedOnCordon(view, node, storage, turn)) {
    const verdict = isCordoned(node, storage) && !turn.survey ? "wait" : "warn";
    return { verdict, found: `${found} until Longhorn has moved it, which the cordon sets off` };
  }
  const mayHeal = isAttached && reachableReplicas(view, usable, storage, turn) > usable.length;
  const fix = `Give it a replica elsewhere, or accept the outage with ${outageConfig("volumes", [view.name])}`;
  return { verdict: mayHeal ? holdUp(turn) : "block", found, fix };
}

/** Longhorn lets its instance manager go only once no volume is attached to the node, and its drain policy is met. */
function judgeHangingDrain(view: VolumeView, { node, storage, turn }: Removal): Finding | undefined {
  if (turn.operation === "replace") return undefined;
  const { settings } = storage;
  const { currentNodeID, isStandby, kubernetesStatus } = view.volume.status;

  if (isAttachedByHand(view, node) && settings["detach-manually-attached-volumes-when-cordoned"] !== "true") {
    const fix = "Detach it, or turn on Longhorn's detach-manually-attached-volumes-when-cordoned.";
    return { verdict: "block", found: `was attached to ${node} by hand, so the drain would hang`, fix };
  }
  // It stays attached to the node that owns it, and a cordon does not move its ownership.
  if (isStandby && currentNodeID === node) {
    const found = `is a disaster recovery volume that restores on ${node}, so the drain would hang`;
    return { verdict: "block", found, fix: "Activate it, or delete it and make it anew after the roll." };
  }
  const daemon = kubernetesStatus.workloadsStatus.find(({ workloadType }) => workloadType === "DaemonSet");
  if (daemon && !kubernetesStatus.lastPodRefAt && currentNodeID === node && !isShared(view)) {
    const found = `is used by DaemonSet ${daemon.workloadName}, which a drain leaves running`;
    return { verdict: "block", found, fix: `Take that DaemonSet off ${node} for the roll.` };
  }

  const holders = nodesOf(view.replicas);
  if (settings["node-drain-policy"] !== "block-for-eviction" || !holders.has(node)) return undefined;
  if (hasPlaceToMove(view, node, storage, turn)) {
    // Copying a node's data is not the drain's own slowness.
    const isMoving = isCordoned(node, storage) && !turn.survey && isNodeUp(storage, node);
    return isMoving
      ? { verdict: "wait", found: `still has a replica on ${node}, which Longhorn is moving` }
      : undefined;
  }
  const found = `has no node to move to, and Longhorn's node-drain-policy is block-for-eviction`;
  return { verdict: "block", found, fix: "Set that policy to block-if-contains-last-replica, or add a node." };
}

function hasPlaceToMove(view: VolumeView, node: string, storage: Storage, turn: Turn): boolean {
  // Once the move has begun, the new replica has taken the place that was free.
  const others = view.replicas.filter(({ spec }) => spec.nodeID && spec.nodeID !== node && !spec.failedAt);
  const hasSuccessor = others.length >= view.volume.spec.numberOfReplicas || !others.every(isHealthyReplica);
  if (hasSuccessor && isCordoned(node, storage)) return true;
  const holders = nodesOf(view.replicas);
  return possibleHosts(view, storage, turn).some(
    (host) => host !== node && (mayShareNode(view, storage) || !holders.has(host)),
  );
}

/** Under either eviction policy Longhorn copies a volume's last replica off a cordoned node, with no outage. */
function isMovedOnCordon(view: VolumeView, node: string, storage: Storage, turn: Turn): boolean {
  const evicts = storage.settings["node-drain-policy"].startsWith("block-for-eviction");
  return evicts && view.volume.spec.dataLocality !== "strict-local" && hasPlaceToMove(view, node, storage, turn);
}

function isCordoned(node: string, { kubeNodes }: Storage): boolean {
  return kubeNodes.get(node)?.spec.unschedulable ?? false;
}

function isAttachedByHand(view: VolumeView, node: string): boolean {
  if (view.askers) return view.askers.some(({ type, nodeID }) => type === "longhorn-api" && nodeID === node);
  const { state, currentNodeID, restoreRequired, kubernetesStatus } = view.volume.status;
  const hasUser = view.attachments.length > 0 || kubernetesStatus.workloadsStatus.length > 0 || restoreRequired;
  return state === "attached" && currentNodeID === node && !hasUser;
}
