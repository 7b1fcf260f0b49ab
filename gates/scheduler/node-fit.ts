// The scheduler's filters that look only at the node.
import type { DetailedNode, DetailedVolume, NodeSelector, PodSpec } from "../../cluster/kube/pod-specs";
import { meets } from "../../cluster/kube/selectors";
import { repellingTaint } from "../drain/taints";

export function whyUnfit(spec: PodSpec, volumes: DetailedVolume[], node: DetailedNode): string | undefined {
  const taint = repellingTaint(node, { spec });
  if (taint) return `untolerated taint ${taint.key}`;
  if (!wantsNode(spec, node)) return "no match for its node selector or affinity";
  const distant = volumes.find((volume) => !matches(volume.spec.nodeAffinity?.required, node));
  return distant && `no access to volume ${distant.metadata.name}`;
}

export function wantsNode({ nodeSelector, affinity }: PodSpec, node: DetailedNode): boolean {
  return (
    Object.entries(nodeSelector).every(([key, value]) => node.metadata.labels[key] === value) &&
    matches(affinity?.nodeAffinity?.requiredDuringSchedulingIgnoredDuringExecution, node)
  );
}

/** One term is enough, and an empty term matches no node. */
function matches(selector: NodeSelector | undefined, { metadata: { name, labels } }: DetailedNode): boolean {
  if (!selector) return true;
  return (selector.nodeSelectorTerms ?? []).some(
    ({ matchExpressions, matchFields }) =>
      matchExpressions.length + matchFields.length > 0 &&
      matchExpressions.every((expression) => meets(expression, labels)) &&
      matchFields.every((expression) => meets(expression, { "metadata.name": name })),
  );
}
