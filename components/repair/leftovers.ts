import { describeError } from "../../cluster/errors";
import type { KubeReader } from "../../cluster/kube/client";
import { isReady, nodes, persistentVolumes, pods } from "../../cluster/kube/kinds";
import type { Run } from "../step";
import { GaveUp } from "../waiting";
import { claims, removeClaim, trialClaimOf } from "./claims";
import { LABEL_SELECTOR, remove } from "./pods";

const OUR_PODS = { ...pods, labelSelector: LABEL_SELECTOR };
const OUR_CLAIMS = { ...claims, labelSelector: LABEL_SELECTOR };

/** Whether there is a pod or claim of ours that nobody has asked to delete. */
export async function hasLeftovers(kube: KubeReader): Promise<boolean> {
  const [ourPods = [], ourClaims = []] = await Promise.all([kube.list(OUR_PODS), kube.list(OUR_CLAIMS)]);
  return [...ourPods, ...ourClaims].some(({ metadata }) => !metadata.deletionTimestamp);
}

/** A create that timed out may land after its retry's object was used and removed. */
export async function removeLateArrivals(run: Run): Promise<void> {
  const isAnyLeft = await hasLeftovers(run.cluster.kube).catch((error: unknown) =>
    run.warn(`could not look for leftover pods and PVCs: ${describeError(error)}. The next update removes any.`),
  );
  if (isAnyLeft) await removeLeftovers(run);
}

/** Removes the pods, claims and volumes of an interrupted run. One that will not go is no reason to stop this run. */
export async function removeLeftovers(run: Run): Promise<void> {
  const { kube } = run.cluster;
  const [ourPods = [], ourClaims = [], volumes = [], allNodes = []] = await run.insist(() =>
    Promise.all([kube.list(OUR_PODS), kube.list(OUR_CLAIMS), kube.list(persistentVolumes), kube.list(nodes)]),
  );
  const unlessStuck = (error: unknown): void => {
    if (!(error instanceof GaveUp)) throw error;
    run.warn(`${error.message}, which an earlier run left. The next run tries again.`);
  };

  const ready = new Set(allNodes.filter(isReady).map((node) => node.metadata.name));
  for (const { metadata, spec } of ourPods) {
    // No kubelet will confirm the deletion on a node that is down.
    // eslint-disable-next-line no-restricted-syntax -- the pod is Paceline's own, and serves nobody
    if (!ready.has(spec.nodeName ?? "")) await run.insist(() => kube.delete(pods, metadata, { gracePeriodSeconds: 0 }));
    await remove(run, pods, metadata).catch(unlessStuck);
  }

  const trials = [
    ...ourClaims.map((claim) => claim.metadata),
    ...volumes.flatMap((volume) => trialClaimOf(volume) ?? []),
  ];
  for (const claim of new Map(trials.map((ref) => [`${ref.namespace}/${ref.name}`, ref])).values()) {
    await removeClaim(run, claim).catch(unlessStuck);
  }
}
