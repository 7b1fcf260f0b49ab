// The roll does not wait for an ignored workload, but its budget does: each pod that fails to come back stays counted.
import { isReady, nameOf, type PodDisruptionBudget } from "../../cluster/kube/kinds";
import { count } from "../../cluster/util/text";
import { nameOfWorkload } from "../drain/workloads";
import { outageConfig } from "../framework/config";
import type { GateContext } from "../framework/gate";
import type { Outlook } from "./outlook";
import { pacingBudget } from "./placement";
import type { Problem } from "./problem";
import type { Facts } from "./read";

/** By the node whose drain would hang. `outlooks` are in the order of the roll. */
export function judgeClosingBudgets(
  facts: Facts,
  outlooks: Map<string, Outlook>,
  context: GateContext,
): Map<string, Problem[]> {
  const spent = new Map<PodDisruptionBudget, number>();
  const judgeNode = (node: string, { problems }: Outlook): Problem[] => {
    const lost = new Set(
      problems.filter(({ isLoss, severity }) => isLoss && severity !== "warn").map(({ pod }) => pod),
    );
    return (facts.stopped.get(node) ?? []).flatMap((stopped): Problem[] => {
      const { pod, by } = stopped;
      const budget = by === "eviction" && isReady(pod) && pacingBudget(stopped, facts, context);
      if (!budget) return [];
      const [gone, spare] = [spent.get(budget) ?? 0, budget.status.disruptionsAllowed];
      if (gone < spare) {
        if (lost.has(pod) && context.policy.ignoreWorkloads.includes(nameOfWorkload(pod))) spent.set(budget, gone + 1);
        return [];
      }
      const text = `would hang the drain: PodDisruptionBudget ${nameOf(budget)} can spare ${count(spare, "pod")}, and as many would not have come back`;
      const fix = `Mend the workload, or accept the outage with ${outageConfig("budgets", [nameOf(budget)])}`;
      return [{ pod, severity: "hold", text, fix }];
    });
  };
  return new Map([...outlooks].map(([node, outlook]) => [node, judgeNode(node, outlook)]));
}
