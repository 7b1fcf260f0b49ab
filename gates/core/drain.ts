import {
  budgets,
  controllerOf,
  isFinished,
  type KubeNode,
  nameOf,
  nodes,
  type Pod,
  pods,
} from "../../cluster/kube/kinds";
import type { Budget } from "../../cluster/kube/kinds";
import { groupBy, listSome } from "../../cluster/values";
import { isEvictable, isInstanceManager } from "../evictable";
import { type Finding, type Gate, holdUp, type Turn } from "../gate";
import { budgetJudge } from "./budgets";
import { judgeReturning } from "./returning";
import { outageConfig, takesDown } from "./turn";

const STUCK_AFTER_MS = 60_000;

export interface Workloads {
  nodes: KubeNode[];
  pods: Pod[];
  budgets: Budget[];
}

export const drain: Gate<Workloads> = {
  name: "drain",
  phases: ["pre"],
  guardsDrain: true,

  async read(look, turn) {
    if (!takesDown(turn)) return undefined;
    const [allNodes, allPods, allBudgets] = await Promise.all([look.list(nodes), look.list(pods), look.list(budgets)]);
    return { nodes: allNodes, pods: allPods, budgets: allBudgets };
  },

  judge(workloads, turn) {
    const live = workloads.pods.filter(
      (pod) => isEvictable(pod) && !isFinished(pod) && !pod.metadata.deletionTimestamp,
    );
    const byNode = groupBy(live, (pod) => pod.spec.nodeName);
    const stuckByNode = groupBy(
      workloads.pods.filter((pod) => isStuck(pod, turn)),
      (pod) => pod.spec.nodeName,
    );
    const judgeBudgets = budgetJudge(workloads, turn);
    return turn.subjects.flatMap(({ name: node }) => {
      const leaving = byNode.get(node) ?? [];
      const orphans = leaving.filter(isOrphan).map((pod) => judgeOrphan(node, pod, turn));
      // A dead node is drained by force, and once a drain has begun the eviction API speaks for the budgets.
      if (turn.operation === "replace" || turn.isDraining) return orphans;
      const stuck = (stuckByNode.get(node) ?? []).map((pod) => judgeStuck(node, pod, turn));
      return [...orphans, ...judgeBudgets(node, leaving), ...judgeReturning(node, leaving, workloads, turn), ...stuck];
    });
  },
};

function isOrphan(pod: Pod): boolean {
  const { ownerReferences, labels } = pod.metadata;
  // Longhorn recreates its pods without always naming itself their controller.
  const isLonghorns = isInstanceManager(pod) || ownerReferences.some((o) => o.apiVersion.startsWith("longhorn.io/"));
  return !controllerOf(pod) && !isLonghorns && labels["app.kubernetes.io/managed-by"] !== "paceline";
}

function judgeOrphan(node: string, pod: Pod, turn: Turn): Finding {
  const name = nameOf(pod);
  if (turn.operation === "replace" || turn.policy.outages.pods.includes(name)) {
    return { verdict: "warn", node, found: `pod ${name} will be deleted, and nothing will recreate it` };
  }
  const fix = `Delete it, or accept its loss with ${outageConfig("pods", [name])}`;
  return { verdict: "block", node, found: `pod ${name} has no controller, so nothing would recreate it`, fix };
}

/** A pod's deletion time is the end of its grace period. */
function isStuck(pod: Pod, { now }: Turn): boolean {
  const { deletionTimestamp = "", finalizers = [] } = pod.metadata;
  return isEvictable(pod) && finalizers.length > 0 && now.getTime() - Date.parse(deletionTimestamp) > STUCK_AFTER_MS;
}

function judgeStuck(node: string, pod: Pod, turn: Turn): Finding {
  const found = `pod ${nameOf(pod)} is held by the finalizer ${listSome(pod.metadata.finalizers ?? [])}, so the drain would hang`;
  const verdict = turn.excused.includes(node) ? "warn" : holdUp(turn);
  return { verdict, node, found, fix: "Mend the controller that owns the finalizer, or remove it from the pod." };
}
