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
import { groupBy } from "../../cluster/values";
import { isEvictable, isInstanceManager } from "../evictable";
import type { Finding, Gate, Turn } from "../gate";
import { budgetJudge } from "./budgets";
import { outageConfig, takesDown } from "./turn";

export interface Workloads {
  nodes: KubeNode[];
  pods: Pod[];
  budgets: Budget[];
}

export const drain: Gate<Workloads> = {
  name: "drain",
  phases: ["pre"],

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
    const judgeBudgets = budgetJudge(workloads, turn);
    return turn.subjects.flatMap(({ name: node }) => {
      const leaving = byNode.get(node) ?? [];
      // A dead node is drained by force, since its pods have stopped already.
      const held = turn.operation === "replace" ? [] : judgeBudgets(node, leaving);
      return [...leaving.filter(isOrphan).map((pod) => judgeOrphan(node, pod, turn)), ...held];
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
