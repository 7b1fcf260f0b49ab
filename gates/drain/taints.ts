import type { KubeNode, Pod } from "../../cluster/kube/kinds";

type Taint = KubeNode["spec"]["taints"][number];
type Tolerant = { spec: Pick<Pod["spec"], "tolerations"> };

export const CORDON: Taint = { key: "node.kubernetes.io/unschedulable", effect: "NoSchedule" };

/** Kubernetes's own taints follow a node's state, which is judged apart. */
export function repellingTaint(node: KubeNode, pod: Tolerant): Taint | undefined {
  return node.spec.taints.find(
    (taint) =>
      taint.effect !== "PreferNoSchedule" && !taint.key.startsWith("node.kubernetes.io/") && !tolerates(pod, taint),
  );
}

/** False only when it is certain: affinities and resources are left to the rehearsal. */
export function admits(node: KubeNode, pod: Pod): boolean {
  return (
    Object.entries(pod.spec.nodeSelector).every(([key, value]) => node.metadata.labels[key] === value) &&
    !repellingTaint(node, pod)
  );
}

export function tolerates({ spec }: Tolerant, taint: Taint): boolean {
  return spec.tolerations.some(
    ({ key, operator, value = "", effect }) =>
      (!key || key === taint.key) &&
      (!effect || effect === taint.effect) &&
      (operator === "Exists" || value === (taint.value ?? "")),
  );
}
