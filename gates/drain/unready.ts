import { isReady, type Pod } from "../../cluster/kube/kinds";
import { describeError } from "../../cluster/util/errors";
import { listSome } from "../../cluster/util/text";

const QUOTED_CHARACTERS = 300;

/** In Kubernetes's words: `CrashLoopBackOff: back-off ...`, `Unschedulable: 0/3 nodes ...`. */
export function whyUnready({ metadata, status }: Pod): string {
  if (metadata.deletionTimestamp) return "Terminating";
  const waiting = status.containerStatuses.find(({ state }) => state.waiting)?.state.waiting;
  const exited = status.containerStatuses.find(({ state }) => state.terminated?.exitCode)?.state.terminated;
  const unmet = ["PodScheduled", "Initialized", "Ready"].flatMap((type) =>
    status.conditions.filter((condition) => condition.type === type && condition.status === "False"),
  );
  // A container's last words may be secret, so of an exit only the code is given.
  const { reason, message } = waiting ?? (exited ? { reason: `exit code ${exited.exitCode}` } : (unmet[0] ?? {}));
  const fallback = status.phase === "Running" ? "not ready" : status.phase;
  return [reason ?? fallback, message && describeError(message).slice(0, QUOTED_CHARACTERS)].filter(Boolean).join(": ");
}

export function describeUnready(pods: Pod[]): string {
  const unready = pods.filter((pod) => !isReady(pod));
  return listSome(
    unready.map((pod) => `${pod.metadata.name} (${whyUnready(pod)})`),
    3,
  );
}
