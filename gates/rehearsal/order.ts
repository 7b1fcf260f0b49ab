// Unless it is parallel, a StatefulSet makes a pod only once all those before it are ready.
import { controllerOf, isReady, nameOf } from "../../cluster/kube/kinds";
import { listSome } from "../../cluster/util/text";
import type { Problem } from "./problem";
import type { Facts, Stopped } from "./read";
import { ordinalOf } from "./replacement";

export function judgeOrder(stopped: Stopped[], { statefulSets, workloads }: Facts): Problem[] {
  const restarted = new Set(stopped.map(({ pod }) => pod));
  return stopped.flatMap(({ pod }): Problem[] => {
    const owner = controllerOf(pod);
    if (owner?.apiVersion !== "apps/v1" || owner.kind !== "StatefulSet") return [];
    const set = statefulSets.get(`${pod.metadata.namespace}/${owner.name}`);
    if (set?.spec.podManagementPolicy !== "OrderedReady") return [];
    const unready = (workloads.get(nameOf(set)) ?? []).filter(
      (other) => controllerOf(other)?.uid === owner.uid && !isReady(other) && ordinalOf(other) < ordinalOf(pod),
    );
    if (unready.length === 0) return [];
    // A restart may be all that it needs.
    const isCertain = unready.some((other) => !restarted.has(other));
    const names = listSome(unready.map(({ metadata }) => metadata.name));
    const text = `${isCertain ? "could" : "might"} not be made again, since its StatefulSet first waits for ${names} to be ready`;
    return [{ pod, severity: isCertain ? "hold" : "warn", text, fix: "Mend that first.", isLoss: true }];
  });
}
