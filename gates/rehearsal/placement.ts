// Whether each evicted pod has anywhere to go.
import { controllerOf, isReady, nameOf, type PodDisruptionBudget } from "../../cluster/kube/kinds";
import type { DetailedNode, DetailedPod } from "../../cluster/kube/pod-specs";
import { groupBy } from "../../cluster/util/collections";
import { count, listSome } from "../../cluster/util/text";
import { isLifted, nodesInService } from "../drain/pdbs";
import { admits } from "../drain/taints";
import { isSteady, nameOfWorkload, workloadName } from "../drain/workloads";
import { outageConfig } from "../framework/config";
import type { GateContext } from "../framework/gate";
import { type Drain, type Fate, simulate } from "../scheduler/simulate";
import type { Problem } from "./problem";
import type { Facts, Stopped } from "./read";

export interface Placement {
  fates: Map<DetailedPod, Fate>;
  problems: Problem[];
}

export function judgePlacement(facts: Facts, node: DetailedNode, context: GateContext): Placement {
  const evicted = (facts.stopped.get(nameOf(node)) ?? []).filter(
    ({ by, pod }) => by === "eviction" && controllerOf(pod),
  );
  const known = new Map(evicted.map((stopped) => [stopped.pod, stopped]));
  const names = new Set(evicted.map(({ pod }) => workloadName(pod)));
  const drain: Drain = {
    node,
    open: nodesInService([...facts.model.nodes.values()], nameOf(node), context),
    leaving: [...known.keys()],
    // If a workload's own pending pod takes the place, nothing is lost, unless each pod has its own data.
    pending: facts.model.pending.filter(
      (pod) => controllerOf(pod)?.kind === "StatefulSet" || !names.has(workloadName(pod)),
    ),
    specOf(pod) {
      const { spec, template } = known.get(pod)?.creation ?? {};
      return spec ?? { ...pod.spec, nodeName: template?.nodeName };
    },
    budgetOf: (pod) => pacingBudget(known.get(pod), facts, context),
  };
  const fates = simulate(facts.model, drain);

  /** Which pod loses a contest for room is up to the scheduler. Only what fails with no contest is certain. */
  const isCertain = (pods: DetailedPod[], outcome: Fate["outcome"]): boolean => {
    const alone = simulate(facts.model, { ...drain, leaving: pods, pending: [] });
    return pods.every((pod) => isModelled(known.get(pod))) && [...alone.values()].some((f) => f.outcome === outcome);
  };
  const having = (pods: DetailedPod[], outcome: Fate["outcome"]): DetailedPod[] =>
    pods.filter((pod) => fates.get(pod)?.outcome === outcome);

  const homeless = [...groupBy(drain.leaving, workloadName).values()].flatMap((pods): Problem[] => {
    const all = having(pods, "homeless");
    const pod = all.find((each) => isSteady(each, context.now)) ?? all[0];
    if (!pod) return [];
    const certain = isCertain(pods, "homeless");
    const rivals = certain ? [] : drain.pending.map(nameOf);
    const text =
      `${certain ? "would" : "may"} find no node, even once ${nameOf(node)} is back: ${fates.get(pod)?.why}` +
      (rivals.length > 0 ? `. Also waiting for a node: ${listSome(rivals, 3)}` : "");
    const fix = "Correct its constraints or the nodes' labels and taints, or make room for it.";
    return [{ pod, severity: certain ? "hold" : "warn", text, fix, isLoss: true }];
  });

  const paced = groupBy(drain.leaving, (pod) => {
    const budget = drain.budgetOf(pod);
    return budget && nameOf(budget);
  });
  const hung = [...paced.values()].flatMap((pods): Problem[] => {
    const [pod] = having(pods, "held");
    const budget = pod && drain.budgetOf(pod);
    if (!pod || !budget || isKnownToDrainGate(budget, pods, drain)) return [];
    const certain = isCertain(pods, "held");
    const why = pods.map((each) => fates.get(each)?.why).find(Boolean);
    const spare = `PodDisruptionBudget ${nameOf(budget)} can spare ${count(budget.status.disruptionsAllowed, "pod")}`;
    const text = `${certain ? "would" : "may"} hang the drain: ${spare}, and more must wait for ${nameOf(node)}: ${why}`;
    const fix = `Loosen the PodDisruptionBudget, or accept the outage with ${outageConfig("budgets", [nameOf(budget)])}`;
    return [{ pod, severity: certain ? "hold" : "warn", text, fix }];
  });

  const preempting = [...fates].flatMap(([pod, { victims = [] }]): Problem[] => {
    const losers = [...new Set(victims.map(nameOfWorkload))];
    const text = `has room only by preempting pods, among those of ${listSome(losers, 10)}`;
    return losers.length > 0 ? [{ pod, severity: "warn", text }] : [];
  });
  return { fates, problems: [...homeless, ...hung, ...preempting] };
}

/** One that is closed, lifted or shared is the drain gate's matter, and a declared one is gone past. */
export function pacingBudget(
  stopped: Stopped | undefined,
  { podsByBudget }: Facts,
  { policy }: GateContext,
): PodDisruptionBudget | undefined {
  const [budget, another] = stopped?.budgets ?? [];
  if (!budget || another || budget.status.disruptionsAllowed <= 0) return undefined;
  const isSetAside =
    policy.outages.budgets.includes(nameOf(budget)) || isLifted(budget, podsByBudget.get(budget) ?? []);
  return isSetAside ? undefined : budget;
}

function isKnownToDrainGate({ status }: PodDisruptionBudget, pods: DetailedPod[], { open }: Drain): boolean {
  const stranded = pods.filter((pod) => isReady(pod) && !open.some((other) => admits(other, pod)));
  return stranded.length > status.disruptionsAllowed;
}

/** An operator may place its pods itself, another scheduler has its own rules, and devices are not looked at. */
function isModelled(stopped: Stopped | undefined): boolean {
  const template = stopped?.creation?.template;
  return stopped?.pod.spec.schedulerName === "default-scheduler" && !!template && !template.resourceClaims?.length;
}
