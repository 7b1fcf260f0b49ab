// Foresees what the eviction API will answer for a node's pods.
import {
  isFinished,
  isReady,
  type KubeNode,
  nameOf,
  type Pod,
  type PodDisruptionBudget,
} from "../../cluster/kube/kinds";
import { groupBy } from "../../cluster/util/collections";
import { count, listSome } from "../../cluster/util/text";
import { outageConfig } from "../framework/config";
import { blockOrWait, type Finding, type GateContext } from "../framework/gate";
import { recoveredBefore } from "../framework/targets";
import { isInstanceManager, podsByPdb, type Workloads } from "./evictable";
import { type Admission, evictionWebhooks, isClosed, isWaitedFor } from "./movers";
import { admits } from "./taints";

/** Why a PDB would refuse. */
interface Refusal {
  verdict: Finding["verdict"];
  reason: string;
  /** Without its full stop, since the other way out follows. */
  remedy: string;
}

/** One node's drain. */
interface Drain {
  node: string;
  context: GateContext;
  recovered: Set<string>;
  /** The other nodes that will be able to take pods. */
  otherNodes: KubeNode[];
}

/** Indexes the cluster once, and returns the judge of one node's pods. */
export function pdbJudge(
  { nodes, pods, pdbs }: Workloads,
  admission: Admission,
  context: GateContext,
): (node: string, pods: Pod[]) => Finding[] {
  const selected = new Map([...podsByPdb(pdbs, pods)].filter(([pdb, covered]) => !isLifted(pdb, covered)));
  const pairs = [...selected].flatMap(([pdb, covered]) => covered.map((pod) => ({ pdb, pod })));
  const pdbsOf = groupBy(pairs, ({ pod }) => nameOf(pod));
  const unready = new Map([...selected].map(([pdb, all]) => [pdb, all.filter((p) => !isReady(p) && !isFinished(p))]));
  const standbys = groupBy(pods, (pod) => databaseOf(pod, pod.metadata.labels, "replica"));
  const isDeclared = (pdb: PodDisruptionBudget): boolean => context.policy.outages.budgets.includes(nameOf(pdb));

  return (node, leaving) => {
    const recovered = recoveredBefore(context, node);
    const otherNodes = nodesInService(nodes, node, context);
    const drain = { node, context, recovered, otherNodes };

    const findings: Finding[] = [];
    const guarded = new Map<PodDisruptionBudget, Pod[]>();
    // The API evicts a pod that has not started without asking its PDB.
    for (const pod of leaving.filter(({ status }) => status.phase !== "Pending")) {
      const covering = (pdbsOf.get(nameOf(pod)) ?? []).map(({ pdb }) => pdb);
      const [only] = covering;
      if (covering.length > 1 && !covering.every(isDeclared)) findings.push(judgeOverlap(node, pod, covering));
      else if (only) guarded.set(only, [...(guarded.get(only) ?? []), pod]);
    }

    for (const [pdb, here] of guarded) {
      const database = databaseOf(pdb, pdb.spec.selector?.matchLabels ?? {}, "primary");
      const refusal = database
        ? refuseSwitchover(standbys.get(database) ?? [], drain)
        : refuseEviction(pdb, here, unready.get(pdb) ?? [], drain);
      if (!refusal) continue;
      const name = nameOf(pdb);
      const mover = !database && !isDeclared(pdb) && moverOf(pdb, here, admission, context);
      if (mover) {
        const found = `PodDisruptionBudget ${name} refuses to let ${podNames(here)} go, so the drain keeps asking until ${mover}`;
        findings.push({ verdict: "warn", node, found });
        continue;
      }
      const fix = `${refusal.remedy}, or accept the outage with ${outageConfig("budgets", [name])}`;
      findings.push(
        isDeclared(pdb)
          ? { verdict: "warn", node, found: `${podNames(here)} will be removed against PodDisruptionBudget ${name}` }
          : { verdict: refusal.verdict, node, found: `PodDisruptionBudget ${name} ${refusal.reason}`, fix },
      );
    }
    return findings;
  };
}

/** The other nodes that will be able to take pods when this one is drained. */
export function nodesInService<Item extends KubeNode>(nodes: Item[], node: string, context: GateContext): Item[] {
  const recovered = recoveredBefore(context, node);
  return nodes.filter((other) => {
    const { name } = other.metadata;
    if (name === node || context.policy.parked.includes(name)) return false;
    return recovered.has(name) || (isReady(other) && !other.spec.unschedulable);
  });
}

/** A budget may be closed on purpose, so that only its operator moves the pods. Completes "until ...". */
function moverOf(
  pdb: PodDisruptionBudget,
  here: Pod[],
  admission: Admission,
  context: GateContext,
): string | undefined {
  if (here.every((pod) => isWaitedFor(pod, [pdb], context.policy))) return "its operator moves them";
  const [webhook] = isClosed(pdb) ? here.flatMap((pod) => evictionWebhooks(pod, admission)) : [];
  return webhook && `the operator behind the webhook "${webhook.name}" moves them`;
}

/** Longhorn and Rook change their PDBs as a drain goes on, and their own gates say whether they will. */
export function isLifted({ metadata: { name, namespace = "" } }: PodDisruptionBudget, covered: Pod[]): boolean {
  const isLonghornCsi = (pod: Pod): boolean =>
    namespace.includes("longhorn") || pod.metadata.labels["longhorn.io/managed-by"] !== undefined;
  if (name === "csi-attacher" || name === "csi-provisioner") return covered.some(isLonghornCsi);
  const isLonghorns = name.startsWith("instance-manager-") && covered.every(isInstanceManager);
  return isLonghorns || /^rook-ceph-(osd($|-)|mon-pdb$)/.test(name);
}

/** The CloudNativePG cluster in which these labels have the given role. */
function databaseOf(
  { metadata }: Pod | PodDisruptionBudget,
  labels: Record<string, string>,
  role: string,
): string | undefined {
  const cluster = labels["cnpg.io/cluster"];
  return cluster && (labels["cnpg.io/instanceRole"] ?? labels.role) === role
    ? `${metadata.namespace}/${cluster}`
    : undefined;
}

function judgeOverlap(node: string, pod: Pod, covering: PodDisruptionBudget[]): Finding {
  const names = covering.map(nameOf);
  const found = `pod ${nameOf(pod)} cannot be evicted, since ${names.length} PodDisruptionBudgets select it: ${listSome(names)}`;
  return {
    verdict: "block",
    node,
    found,
    fix: `Keep one, or accept the outage with ${outageConfig("budgets", names)}`,
  };
}

/**
 * CloudNativePG moves the primary off a cordoned node to a ready standby. It first waits for every standby that is
 * running to be ready on another node, unless it counts some instance as failed, as it does one that is pending.
 */
function refuseSwitchover(standbys: Pod[], drain: Drain): Refusal | undefined {
  const otherNodes = new Set(drain.otherNodes.map(({ metadata }) => metadata.name));
  const away = standbys.filter((pod) => pod.spec.nodeName !== drain.node);
  const hasSuccessor = away.some(
    (pod) => (isReady(pod) && otherNodes.has(pod.spec.nodeName ?? "")) || awaitsRecovery(pod, drain),
  );
  const hasFailed = standbys.some(({ metadata, status }) => status.phase !== "Running" && !metadata.deletionTimestamp);
  const lagging = hasFailed ? [] : away.filter((pod) => !isReady(pod) && !awaitsRecovery(pod, drain));
  // A roll itself brings the instances together, when a standby on network storage follows the drain to its primary.
  const movable = standbys.filter(
    (pod) => pod.spec.nodeName === drain.node && isReady(pod) && drain.otherNodes.some((other) => admits(other, pod)),
  );

  if (!hasSuccessor && movable.length === 0) {
    return {
      verdict: away.length > 0 ? blockOrWait(drain.context) : "block",
      reason: "guards a CloudNativePG primary with no ready standby on another node",
      remedy: "Give it a standby",
    };
  }
  if (lagging.length > 0) {
    const reason = `guards a CloudNativePG primary, which does not switch over while ${podNames(lagging)} is not ready`;
    return { verdict: blockOrWait(drain.context), reason, remedy: "Fix that standby" };
  }
  if (hasSuccessor) return undefined;
  const reason = `guards a CloudNativePG primary, which can go only once ${podNames(movable)} runs on another node`;
  return { verdict: "warn", reason, remedy: `If its volume is local to ${drain.node}, add a standby elsewhere` };
}

function refuseEviction(pdb: PodDisruptionBudget, here: Pod[], unready: Pod[], drain: Drain): Refusal | undefined {
  const { observedGeneration, currentHealthy, desiredHealthy, expectedPods, conditions } = pdb.status;
  const ready = here.filter(isReady);
  const evictsBroken = pdb.spec.unhealthyPodEvictionPolicy === "AlwaysAllow";
  if (ready.length === 0 && evictsBroken) return undefined;

  const failure = conditions.find(({ reason }) => reason === "SyncFailed");
  if (failure) return { verdict: "block", reason: `cannot be worked out: ${failure.message}`, remedy: "Correct it" };
  if (observedGeneration < (pdb.metadata.generation ?? 0)) {
    return { verdict: "wait", reason: "has changed, and its status has not caught up", remedy: "Wait for it" };
  }

  const coming = unready.filter((pod) => awaitsRecovery(pod, drain));
  const spare = currentHealthy + coming.length - desiredHealthy;
  const pods = podNames(here);
  if (ready.length === 0) {
    if (spare > 0 || (spare === 0 && desiredHealthy > 0)) return undefined;
    // An excused node's pods are broken by what the run is there to fix.
    const verdict = drain.context.excused.includes(drain.node) ? "warn" : blockOrWait(drain.context);
    const remedy = "Set its unhealthyPodEvictionPolicy to AlwaysAllow";
    return { verdict, reason: `is not met, so it holds on to ${pods}, which is not ready`, remedy };
  }
  if (desiredHealthy >= expectedPods) {
    const reason = `can never let ${pods} go: it wants ${desiredHealthy} of ${count(expectedPods, "pod")} up`;
    const wait = `set paceline:waitForEviction: [${nameOf(pdb)}] if an operator moves the pods when asked`;
    return { verdict: "block", reason, remedy: `Add a replica, loosen the PodDisruptionBudget, ${wait}` };
  }
  if (spare <= 0) {
    const reason = `has no pod to spare: ${currentHealthy} of ${expectedPods} ready, ${desiredHealthy} wanted`;
    return { verdict: blockOrWait(drain.context), reason, remedy: `Fix ${podNames(unready) || "its workload"}` };
  }
  if (ready.length <= spare) return undefined;
  const stranded = ready.filter((pod) => !drain.otherNodes.some((other) => admits(other, pod))).length;
  if (stranded <= spare) return undefined;
  const reason = `can spare ${count(spare, "pod")}, but ${stranded} on ${drain.node} can run on no other node`;
  return { verdict: "block", reason, remedy: "Loosen the PodDisruptionBudget" };
}

/** Whether the pod is down only for want of a node that will be back by then. */
function awaitsRecovery({ spec: { nodeName } }: Pod, { recovered }: Drain): boolean {
  return nodeName ? recovered.has(nodeName) : recovered.size > 0;
}

function podNames(pods: Pod[]): string {
  const names = pods.map(({ metadata }) => metadata.name);
  return listSome(names, 2);
}
