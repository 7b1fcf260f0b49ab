import type { KubeReader } from "../../cluster/kube/client";
import { pvcs, isReady, nodes, persistentVolumes, pods } from "../../cluster/kube/kinds";
import { describeError } from "../../cluster/util/errors";
import type { Run } from "../framework/step";
import { GaveUp } from "../framework/waiting";
import { removeTaints } from "../node-hooks/taints";
import { LABEL_SELECTOR, remove } from "./helper-pods/pods";
import { removePvc, trialPvcOf } from "./recover/pvcs";

const OUR_PODS = { ...pods, labelSelector: LABEL_SELECTOR };
const OUR_PVCS = { ...pvcs, labelSelector: LABEL_SELECTOR };

/** Whether there is a pod or PVC of ours that nobody has asked to delete. */
export async function hasLeftovers(kube: KubeReader): Promise<boolean> {
  const [ourPods = [], ourPvcs = []] = await Promise.all([kube.list(OUR_PODS), kube.list(OUR_PVCS)]);
  return [...ourPods, ...ourPvcs].some(({ metadata }) => !metadata.deletionTimestamp);
}

/** A create that timed out may land after its retry's object was used and removed. */
export async function removeLateArrivals(run: Run): Promise<void> {
  const isAnyLeft = await hasLeftovers(run.cluster.kube).catch((error: unknown) =>
    run.warn(`could not look for leftover pods and PVCs: ${describeError(error)}. The next update removes any.`),
  );
  if (isAnyLeft) await removeLeftovers(run);
}

/** Removes an interrupted run's taints, pods, PVCs and volumes. One that will not go is no reason to stop this run. */
export async function removeLeftovers(run: Run): Promise<void> {
  const { kube } = run.cluster;
  const [ourPods = [], ourPvcs = [], volumes = [], allNodes = []] = await run.retry(() =>
    Promise.all([kube.list(OUR_PODS), kube.list(OUR_PVCS), kube.list(persistentVolumes), kube.list(nodes)]),
  );
  const unlessStuck = (error: unknown): void => {
    if (!(error instanceof GaveUp)) throw error;
    run.warn(`${error.message}, which an earlier run left. The next run tries again.`);
  };

  await removeTaints(run, allNodes);

  const ready = new Set(allNodes.filter(isReady).map((node) => node.metadata.name));
  for (const { metadata, spec } of ourPods) {
    // No kubelet will confirm the deletion on a node that is down.
    // eslint-disable-next-line no-restricted-syntax -- the pod is Paceline's own, and serves nobody
    if (!ready.has(spec.nodeName ?? "")) await run.retry(() => kube.delete(pods, metadata, { gracePeriodSeconds: 0 }));
    await remove(run, pods, metadata).catch(unlessStuck);
  }

  const trials = [...ourPvcs.map((pvc) => pvc.metadata), ...volumes.flatMap((volume) => trialPvcOf(volume) ?? [])];
  for (const pvc of new Map(trials.map((ref) => [`${ref.namespace}/${ref.name}`, ref])).values()) {
    await removePvc(run, pvc).catch(unlessStuck);
  }
}
