// Whether the workloads that had pods on a node are as well as they were before its drain.
import { z } from "zod";
import {
  controllerOf,
  daemonSets,
  deployments,
  isFinished,
  isReady,
  type Kind,
  type KubeObject,
  nameOf,
  type Pod,
  pods,
  statefulSets,
  withFields,
} from "../../cluster/kube/kinds";
import { groupBy } from "../../cluster/util/collections";
import { describeError } from "../../cluster/util/errors";
import type { ClusterView } from "../framework/cluster-view";
import type { Finding } from "../framework/gate";
import { describeUnready, whyUnready } from "./unready";

/** `workload` reads like `Deployment shop/web`. */
export const workloadCount = z.object({ workload: z.string(), ready: z.number() });
export type WorkloadCount = z.infer<typeof workloadCount>;

/** The kubelet forgets a crash loop after a container has run for this long. */
const STEADY_AFTER_MS = 600_000;

const daemonSetSizes = withFields(daemonSets, { status: z.object({ desiredNumberScheduled: z.number() }) });
const scalable: Record<string, Kind<KubeObject & { spec: { replicas: number } }>> = {
  Deployment: deployments,
  StatefulSet: statefulSets,
};

/** What `readWorkloads` lists. */
export const WORKLOAD_KINDS: Kind[] = [pods, deployments, statefulSets, daemonSets];

export interface WorkloadFacts {
  pods: Pod[];
  /** How many pods each Deployment, StatefulSet and DaemonSet wants now. */
  wanted: Map<string, number>;
  /** Why a Deployment's pods are refused, as its status has it. */
  refusals?: Map<string, string>;
}

function workloadOf(pod: Pod): string | undefined {
  const owner = controllerOf(pod);
  if (!owner || owner.kind === "Job" || isFinished(pod)) return undefined;
  // Counted by Deployment, since a rollout in the meantime replaces the ReplicaSet.
  const suffix = `-${pod.metadata.labels["pod-template-hash"]}`;
  const isDeployed = owner.kind === "ReplicaSet" && owner.name.endsWith(suffix);
  const [type, name] = isDeployed ? ["Deployment", owner.name.slice(0, -suffix.length)] : [owner.kind, owner.name];
  const isBuiltIn = owner.apiVersion === "apps/v1" || owner.apiVersion === "v1";
  return `${isBuiltIn ? type : `${type}.${owner.apiVersion.split("/")[0]}`} ${pod.metadata.namespace}/${name}`;
}

/** `namespace/name`, as the config gives it. */
export function workloadName(pod: Pod): string | undefined {
  const owner = controllerOf(pod);
  return workloadOf(pod)?.replace(/^\S+ /, "") ?? (owner && `${pod.metadata.namespace}/${owner.name}`);
}

export function countWorkloads(allPods: Pod[], node: string, now: Date): WorkloadCount[] {
  return [...groupBy(allPods, workloadOf)]
    .filter(([, members]) => members.some((pod) => pod.spec.nodeName === node))
    .map(([workload, members]) => ({ workload, ready: members.filter((pod) => isSteady(pod, now)).length }));
}

/** A pod with no workload stands for itself. */
export function nameOfWorkload(pod: Pod): string {
  return workloadName(pod) ?? nameOf(pod);
}

/** A crash-looping pod is Ready for a while after each restart. One restart may be no more than its node's reboot. */
export function isSteady(pod: Pod, now: Date): boolean {
  const isFlapping = pod.status.containerStatuses.some(({ state, lastState, restartCount }) => {
    const crashedAt = Date.parse(lastState.terminated?.finishedAt ?? "");
    const ranFor = crashedAt - Date.parse(lastState.terminated?.startedAt ?? "");
    return (
      state.waiting ?? (restartCount > 1 && ranFor < STEADY_AFTER_MS && now.getTime() - crashedAt < STEADY_AFTER_MS)
    );
  });
  return isReady(pod) && !isFlapping;
}

export async function readWorkloads(view: ClusterView): Promise<WorkloadFacts> {
  const wanted = new Map<string, number>();
  for (const [type, listed] of Object.entries(scalable)) {
    for (const item of await view.list(listed)) wanted.set(`${type} ${nameOf(item)}`, item.spec.replicas);
  }
  for (const item of await view.list(daemonSetSizes)) {
    wanted.set(`DaemonSet ${nameOf(item)}`, item.status.desiredNumberScheduled);
  }
  const refusals = (await view.list(deployments)).flatMap((item) =>
    item.status.conditions
      .filter(({ type, status }) => type === "ReplicaFailure" && status === "True")
      .map(({ message }) => [`Deployment ${nameOf(item)}`, describeError(message)] as const),
  );
  return { pods: await view.list(pods), wanted, refusals: new Map(refusals) };
}

/** A controller whose size cannot be read is taken to want the pods that it has. */
export function judgeWorkloads(facts: WorkloadFacts, before: WorkloadCount[], ignore: string[] = []): Finding[] {
  const now = groupBy(facts.pods, workloadOf);
  const awaited = before.filter(({ workload }) => !ignore.includes(workload.replace(/^\S+ /, "")));
  return awaited.flatMap(({ workload, ready: readyBefore }): Finding[] => {
    const members = now.get(workload) ?? [];
    const ready = members.filter(isReady).length;
    const wanted = facts.wanted.get(workload);
    // A control-plane node is Ready before its API server has started, but its static pods are certain to come.
    const size = wanted ?? (workload.startsWith("Node ") ? readyBefore : members.length);
    if (size === 0 && wanted === undefined && readyBefore > 0) {
      return [{ verdict: "warn", found: `${workload} has no pods any more` }];
    }
    if (ready < Math.min(readyBefore, size)) {
      const causes = [facts.refusals?.get(workload), describeUnready(members)].filter(Boolean);
      const why = causes.join("; ") || "the missing pods have not been made";
      return [{ verdict: "wait", found: `${workload} has ${ready} ready, and had ${readyBefore}: ${why}` }];
    }
    if (ready >= size || ready > readyBefore) return [];
    return [{ verdict: "warn", found: `${workload} has pods that are not ready, as it had before the drain` }];
  });
}

export function isShort(facts: WorkloadFacts, before: WorkloadCount, ignore?: string[]): boolean {
  return judgeWorkloads(facts, [before], ignore).some(({ verdict }) => verdict === "wait");
}

/** Faults of a pod's own spec, which it would have on any release. */
const NOT_THE_NODE = /^(CreateContainerConfigError|InvalidImageName|ErrImageNeverPull|Terminating)/;

/** Whether what keeps these workloads down may lie with the node: a pod fails on it, or finds no place. */
export function mayLieWithNode(facts: WorkloadFacts, before: WorkloadCount[], node: string, ignore: string[]): boolean {
  const members = groupBy(facts.pods, workloadOf);
  return before.some((count) => {
    const own = members.get(count.workload) ?? [];
    if (!isShort({ ...facts, pods: own }, count, ignore)) return false;
    const fails = (pod: Pod): boolean =>
      !isReady(pod) && (pod.spec.nodeName ?? node) === node && !NOT_THE_NODE.test(whyUnready(pod));
    return count.workload.startsWith("Node ") || own.some(fails);
  });
}
