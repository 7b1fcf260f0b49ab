import { isReady, nodes, persistentVolumes, pods } from "../../cluster/kube/kinds";
import type { Run } from "../step";
import { GaveUp } from "../waiting";
import { claims, removeClaim, trialClaimOf } from "./claims";
import { LABEL_SELECTOR, remove } from "./pods";

/** Removes the pods, claims and volumes of an interrupted run. One that will not go is no reason to stop this run. */
export async function removeLeftovers(run: Run): Promise<void> {
  const { kube } = run.cluster;
  const [ourPods = [], ourClaims = [], volumes = [], allNodes = []] = await run.insist(() =>
    Promise.all([
      kube.list({ ...pods, labelSelector: LABEL_SELECTOR }),
      kube.list({ ...claims, labelSelector: LABEL_SELECTOR }),
      kube.list(persistentVolumes),
      kube.list(nodes),
    ]),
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
