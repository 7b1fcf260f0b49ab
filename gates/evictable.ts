import { type Budget, controllerOf, isFinished, nameOf, type Pod } from "../cluster/kube/kinds";
import { groupBy } from "../cluster/values";
import type { Policy } from "./policy";
import { workloadName } from "./workloads";

/** Whether a drain removes this pod. Mirror pods and DaemonSet pods belong to their node, and stay. */
export function isEvictable(pod: Pod): boolean {
  if ("kubernetes.io/config.mirror" in pod.metadata.annotations) return false;
  return isFinished(pod) || controllerOf(pod)?.kind !== "DaemonSet";
}

/** Longhorn guards these with a budget that it lifts only when no volume would lose its last replica. */
export function isInstanceManager({ metadata: { name, labels } }: Pod): boolean {
  return labels["longhorn.io/component"] === "instance-manager" || name.startsWith("instance-manager-");
}

/** Storage goes last whatever its priority: its budget is not lifted while a volume is in use. */
export function servesStorage(pod: Pod): boolean {
  return isInstanceManager(pod) || /^rook-ceph-(osd|mon|mds)$/.test(pod.metadata.labels.app ?? "");
}

export function hasOnlyDeclaredBudgets(pod: Pod, budgets: Budget[], { outages }: Policy): boolean {
  const covering = budgetsOf(pod, budgets).map(nameOf);
  return covering.length > 0 && covering.every((budget) => outages.budgets.includes(budget));
}

/** Whether a pod that is on the node after its drain is no reason to keep the node up. */
export function mayGoDownWithNode(pod: Pod, budgets: Budget[], policy: Policy): boolean {
  // Like a DaemonSet's, it serves only its own node, where Longhorn makes it again whether or not that is cordoned.
  if (pod.metadata.labels["longhorn.io/component"] === "backing-image-manager") return true;
  const { pods, workloads } = policy.outages;
  return (
    pods.includes(nameOf(pod)) ||
    workloads.includes(workloadName(pod) ?? "") ||
    hasOnlyDeclaredBudgets(pod, budgets, policy)
  );
}

/** The budgets that select one pod. */
export function budgetsOf(pod: Pod, budgets: Budget[]): Budget[] {
  return budgets.filter(
    ({ metadata, spec: { selector } }) =>
      metadata.namespace === pod.metadata.namespace && selector && selects(selector, pod.metadata.labels),
  );
}

/** The pods that each budget selects. Indexed by label, so that many budgets in one namespace stay cheap. */
export function podsByBudget(budgets: Budget[], pods: Pod[]): Map<Budget, Pod[]> {
  const inNamespace = groupBy(pods, (pod) => pod.metadata.namespace);
  const labelled = groupBy(
    pods.flatMap((pod) => labelKeys(pod, pod.metadata.labels).map((key) => ({ key, pod }))),
    ({ key }) => key,
  );

  function selectedBy(budget: Budget): Pod[] {
    const { selector } = budget.spec;
    if (!selector) return [];
    const [rarest] = labelKeys(budget, selector.matchLabels)
      .map((key) => labelled.get(key) ?? [])
      .sort((a, b) => a.length - b.length);
    const candidates = rarest?.map(({ pod }) => pod) ?? inNamespace.get(budget.metadata.namespace ?? "") ?? [];
    return candidates.filter((pod) => selects(selector, pod.metadata.labels));
  }
  return new Map(budgets.map((budget) => [budget, selectedBy(budget)]));
}

function labelKeys({ metadata }: Pod | Budget, labels: Record<string, string>): string[] {
  return Object.entries(labels).map(([key, value]) => `${metadata.namespace} ${key}=${value}`);
}

function selects(selector: NonNullable<Budget["spec"]["selector"]>, labels: Record<string, string>): boolean {
  return (
    Object.entries(selector.matchLabels).every(([key, value]) => labels[key] === value) &&
    selector.matchExpressions.every(({ key, operator, values }) => {
      const isPresent = Object.hasOwn(labels, key);
      if (operator === "Exists") return isPresent;
      if (operator === "DoesNotExist") return !isPresent;
      return (isPresent && values.includes(labels[key] ?? "")) === (operator === "In");
    })
  );
}
