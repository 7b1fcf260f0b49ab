// All that one node's turn does to the workloads.
import { controllerOf } from "../../cluster/kube/kinds";
import type { DetailedPod } from "../../cluster/kube/pod-specs";
import { groupBy } from "../../cluster/util/collections";
import { hasOnlyDeclaredPdbs } from "../drain/evictable";
import { isClosed } from "../drain/movers";
import { isSteady, nameOfWorkload } from "../drain/workloads";
import type { GateContext } from "../framework/gate";
import { judgeCreation, judgeDeletedClaims, judgeEviction, judgeNamedNode, judgeReferences } from "./admission";
import { judgeOrder } from "./order";
import { judgePlacement, type Placement } from "./placement";
import type { Problem } from "./problem";
import type { Facts, Stopped } from "./read";
import { covers } from "./webhook-servers";

export const ENDS = [
  "for good",
  "perhaps for good",
  "until the node is back",
  "until its pods restart elsewhere",
] as const;

export interface Effect {
  workload: string;
  /** No pod of it serves. Otherwise it is reduced. */
  isDown: boolean;
  end: (typeof ENDS)[number];
}

export interface Outlook {
  problems: Problem[];
  effects: Effect[];
}

export function outlookOf(facts: Facts, name: string, context: GateContext): Outlook {
  const { policy } = context;
  const node = facts.model.nodes.get(name);
  const stopped = facts.stopped.get(name) ?? [];
  if (!node) return { problems: [], effects: [] };
  const placement = judgePlacement(facts, node, context);
  const webhooks = judgeWebhookServers(facts, stopped, placement, context);
  const problems = [
    ...stopped.flatMap((each) => [
      ...judgeEviction(each, policy),
      ...judgeCreation(each),
      ...judgeReferences(each),
      ...judgeDeletedClaims(each),
      ...judgeNamedNode(each, policy),
    ]),
    ...judgeOrder(stopped, facts),
    ...placement.problems,
    ...webhooks.problems,
  ];

  const losses = groupBy(problems, ({ pod, isLoss }) => (isLoss ? nameOfWorkload(pod) : undefined));
  const waits = ({ pod, by }: Stopped): boolean =>
    by !== "eviction" || placement.fates.get(pod)?.outcome !== "moves" || webhooks.delayed.has(pod);
  const effects = [...groupBy(stopped, ({ pod }) => nameOfWorkload(pod))].flatMap(([workload, own]): Effect[] => {
    const going = new Set(own.map(({ pod }) => pod));
    const hasSurvivor = facts.workloads.get(workload)?.some((pod) => !going.has(pod) && isSteady(pod, context.now));
    const isDown = !hasSurvivor && !own.every((each) => keepsOneUp(each, facts, context));
    // Beside a pod that serves, one that is broken already is no loss, as in a rollout that is stuck.
    const serves = own.some(({ pod }) => isSteady(pod, context.now));
    const lost = (losses.get(workload) ?? []).filter(({ pod }) => !serves || isSteady(pod, context.now));
    const isSure = lost.some(({ severity }) => severity !== "warn") || own.some(({ pod }) => !controllerOf(pod));
    if (isSure || lost.length > 0) return [{ workload, isDown, end: ENDS[isSure ? 0 : 1] }];
    // Every DaemonSet is short of the node's pod, which is no news.
    if (!isDown && own.every(({ by }) => by === "reboot")) return [];
    return [{ workload, isDown, end: ENDS[own.some(waits) ? 2 : 3] }];
  });
  return { problems, effects };
}

/**
 * Its budget lets a pod go only while another serves, and under a closed one an operator moves them one by one. One
 * that spans workloads may leave this one with none.
 */
function keepsOneUp({ pod, by, budgets }: Stopped, { podsByBudget }: Facts, { policy }: GateContext): boolean {
  if (by !== "eviction" || hasOnlyDeclaredPdbs(pod, budgets, policy)) return false;
  const isOwn = (other: DetailedPod): boolean => nameOfWorkload(other) === nameOfWorkload(pod);
  return budgets.some(
    (budget) => budget.status.desiredHealthy > (isClosed(budget) ? 1 : 0) && podsByBudget.get(budget)?.every(isOwn),
  );
}

/** With all of a webhook's servers gone, the pods that it covers cannot be made, and its own may be among them. */
function judgeWebhookServers(
  facts: Facts,
  stopped: Stopped[],
  { fates }: Placement,
  context: GateContext,
): { problems: Problem[]; delayed: Set<DetailedPod> } {
  const { servers, admission } = facts;
  const going = new Map(stopped.map((each) => [each.pod, each]));
  const problems: Problem[] = [];
  const delayed = new Set<DetailedPod>();
  for (const { webhook, pods } of servers) {
    const own = pods.flatMap((pod) => going.get(pod) ?? []);
    if (own.length < pods.length || own.every((each) => keepsOneUp(each, facts, context))) continue;
    if (own.every(({ pod, by }) => by !== "reboot" && covers(webhook, pod, admission))) {
      const text = `serves the webhook "${webhook.name}", which must admit its replacement and would have no server left`;
      const fix = "Run a second replica on another node, or exempt the server's pods from the webhook.";
      // A match condition may exempt it.
      const severity = webhook.matchConditions.length > 0 ? "warn" : "block";
      problems.push(...pods.map((pod): Problem => ({ pod, severity, text, fix, isLoss: true })));
    }
    if (pods.some((pod) => fates.get(pod)?.outcome === "moves")) continue;
    for (const { pod } of stopped) if (covers(webhook, pod, admission)) delayed.add(pod);
  }
  return { problems, delayed };
}
