// What Longhorn makes of a node and its pods. It goes by what Kubernetes reports, so it stays stale as long as that does.
import { isReady } from "../cluster/watch";
import type { Node, Pod } from "../context";

/** A kubelet that restarts reports itself not ready for a moment. One that falls silent gets no such grace. */
const KUBELET_GRACE_MS = 15_000;
const PRESSURES = ["DiskPressure", "PIDPressure", "MemoryPressure", "NetworkUnavailable"];

/** Until when Longhorn overlooks that the kubelet says it is not ready. */
export function graceEnds(node: Node): number {
  const ready = node.status?.conditions?.find(({ type }) => type === "Ready");
  return ready?.status === "False" ? new Date(ready.lastTransitionTime ?? 0).getTime() + KUBELET_GRACE_MS : 0;
}

/** Why its Longhorn Node is not Ready. Of several reasons, the last that Longhorn comes across stands. */
export function nodeTrouble(node: Node | undefined, managerPod: Pod | undefined): string | undefined {
  if (!node) return "KubernetesNodeGone";
  const reasons = (node.status?.conditions ?? []).flatMap(({ type, status }) => {
    if (type === "Ready") return status !== "True" && Date.now() >= graceEnds(node) ? ["KubernetesNodeNotReady"] : [];
    return PRESSURES.includes(type) && status === "True" ? ["KubernetesNodePressure"] : [];
  });
  return reasons.at(-1) ?? (!managerPod ? "ManagerPodMissing" : isReady(managerPod) ? undefined : "ManagerPodDown");
}

/** The InstanceManager's state. `hasRun` is whether it ever had a pod. */
export function managerState(pod: Pod | undefined, trouble: string | undefined, hasRun: boolean): string {
  const state = podState(pod, hasRun);
  const isDown = trouble === "KubernetesNodeNotReady" || trouble === "KubernetesNodeGone";
  return isDown && state !== "error" ? "unknown" : state;
}

function podState(pod: Pod | undefined, hasRun: boolean): string {
  if (!pod) return hasRun ? "error" : "stopped";
  const { phase = "Pending", containerStatuses = [] } = pod.status ?? {};
  if (pod.metadata.deletionTimestamp || (phase !== "Pending" && phase !== "Running")) return "error";
  return phase === "Running" && containerStatuses.every(({ ready }) => ready) ? "running" : "starting";
}
