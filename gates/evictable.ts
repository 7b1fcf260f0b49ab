import { controllerOf, isFinished, type Pod } from "../cluster/kube/kinds";

/** Whether a drain removes this pod. Mirror pods and DaemonSet pods belong to their node, and stay. */
export function isEvictable(pod: Pod): boolean {
  if ("kubernetes.io/config.mirror" in pod.metadata.annotations) return false;
  return isFinished(pod) || controllerOf(pod)?.kind !== "DaemonSet";
}
