import { timestamp } from "../cluster/kube";
import type { Pod } from "../context";

export type ContainerState =
  | { waiting: { reason: string; message?: string } }
  | { running: { startedAt: string } }
  | { terminated: { exitCode: number; reason: string; message?: string; startedAt?: string; finishedAt: string } };

export interface PodFacts {
  state: ContainerState;
  lastState?: ContainerState;
  isReady: boolean;
  restarts: number;
  hostIP: string;
  podIP: string;
}

export function exited(exitCode: number, message?: string): ContainerState {
  return { terminated: { exitCode, reason: exitCode === 0 ? "Completed" : "Error", message, finishedAt: timestamp() } };
}

function phaseOf({ state, restarts }: PodFacts): string {
  if ("terminated" in state) return state.terminated.exitCode === 0 ? "Succeeded" : "Failed";
  return "running" in state || restarts > 0 ? "Running" : "Pending";
}

/** The status of a pod whose containers are all in one state. */
export function podStatus(pod: Pod, facts: PodFacts): object {
  const { state, lastState, isReady, restarts, hostIP, podIP } = facts;
  const condition = (type: string, holds: boolean) => {
    const status = holds ? "True" : "False";
    const before = pod.status?.conditions?.find((known) => known.type === type && known.status === status);
    return { type, status, lastTransitionTime: before?.lastTransitionTime ?? timestamp() };
  };
  return {
    phase: phaseOf(facts),
    hostIP,
    podIP,
    podIPs: [{ $patch: "replace" }, { ip: podIP }],
    startTime: pod.status?.startTime ?? timestamp(),
    conditions: [
      condition("PodScheduled", true),
      condition("Initialized", true),
      condition("ContainersReady", isReady),
      condition("Ready", isReady),
    ],
    containerStatuses: pod.spec!.containers.map(({ name, image }) => {
      const started = "running" in state;
      return { name, image, imageID: "", ready: isReady, started, restartCount: restarts, state, lastState };
    }),
  };
}
