// Pods that a cordon does not keep off their node, so that a drain may never be rid of them.
import { controllerOf, type KubeNode, nameOf, type Pod } from "../../cluster/kube/kinds";
import { groupBy } from "../../cluster/util/collections";
import { listSome } from "../../cluster/util/text";
import { outageConfig } from "../framework/config";
import type { Finding, GateContext } from "../framework/gate";
import { isInstanceManager, mayGoDownWithNode, type Workloads } from "./evictable";
import { admits, CORDON, tolerates } from "./taints";
import { workloadName } from "./workloads";

export function judgeReturning(
  node: string,
  leaving: Pod[],
  { nodes, pdbs }: Workloads,
  context: GateContext,
): Finding[] {
  const returning = leaving.filter(
    (pod) =>
      controllerOf(pod) &&
      tolerates(pod, CORDON) &&
      !isInstanceManager(pod) &&
      !mayGoDownWithNode(pod, pdbs, context.policy),
  );
  const isOtherNode = (other: KubeNode): boolean => ![node, ...context.policy.parked].includes(other.metadata.name);
  return [...groupBy(returning, workloadName)].map(([name, pods]) => {
    const isBound = pods.some((pod) => !nodes.some((other) => isOtherNode(other) && admits(other, pod)));
    const outlook = isBound
      ? "can run on no other node, so it would come back"
      : "may come back, which would stop the roll";
    return {
      verdict: isBound ? "block" : "warn",
      node,
      found: `${name} tolerates the cordon and ${outlook}`,
      fix: fixForReturning(pods),
    };
  });
}

export function fixForReturning(pods: Pod[]): string {
  const workloads = [...groupBy(pods, workloadName).keys()];
  if (workloads.length === 0) return `Stop whatever makes ${listSome(pods.map(nameOf))}.`;
  return `Take the toleration of ${CORDON.key} away, or accept the outage with ${outageConfig("workloads", workloads)}`;
}
