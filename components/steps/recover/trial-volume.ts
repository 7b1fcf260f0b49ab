import { longhornVolumes } from "../../../cluster/addons/longhorn";
import type { Ref } from "../../../cluster/kube/client";
import { pvcs, events, nodes, pods, volumeAttachments } from "../../../cluster/kube/kinds";
import { describeError } from "../../../cluster/util/errors";
import { ClusterView } from "../../../gates/framework/cluster-view";
import type { GateContext } from "../../../gates/framework/gate";
import type { Run } from "../../framework/step";
import { type Condition, GaveUp, glance } from "../../framework/waiting";
import { create, currentPod, pullFailure, remove, thenCleanUp } from "../helper-pods/pods";
import { pvcFor, removePvc } from "./pvcs";
import { chooseClass, driverRunsOn } from "./storage-class";
import { trialPod, whyUnschedulable } from "./trial-plan";

const QUIET_MS = 5_000;

export type StorageProof = { outcome: "attached" } | { outcome: "skipped"; reason: string };

/** The volume was there to be attached, so the fault is the node's. Any other error says nothing of the node. */
export class CannotAttach extends Error {}

/** Attaches a new volume on the node, and removes it again. `context` is for the post phase. */
export async function proveStorage(run: Run, node: string, context?: GateContext): Promise<StorageProof> {
  const skipped = (reason: string): StorageProof => ({ outcome: "skipped", reason });
  if (run.settings.stores.iscsi.skipTrial) return skipped(run.settings.stores.iscsi.skipTrial);
  const afresh = <Result>(look: (view: ClusterView) => Promise<Result>): Promise<Result> =>
    run.retry(() => look(new ClusterView(run.cluster)));
  const storageClass = await afresh((view) => chooseClass(view, run.settings));
  if (!storageClass)
    return skipped("the cluster has no plain Longhorn class, and stores.iscsi.storageClass is not set");
  if (!(await driverRunsOn(run, storageClass, node, context?.subjects[0]?.leftAt)))
    return skipped(`${storageClass.provisioner} does not run on ${node}`);
  // Longhorn starts no instance manager on a cordoned node, and whoever cordoned it wants nothing new there.
  const current = await run.retry(() => run.cluster.kube.get(nodes, { name: node }));
  if (current?.spec.unschedulable) return skipped(`${node} is cordoned by someone else`);

  const whyNot = async (view: ClusterView): Promise<string | undefined> =>
    context && whyUnschedulable(view, context, storageClass);
  // A watch may lag, so it is enough to go ahead with the trial, and never to skip it.
  const obstacle = (await glance(run, whyNot)) && (await afresh(whyNot));
  if (obstacle) return skipped(obstacle);

  const pvc = pvcFor(run, storageClass, node);
  const pod = trialPod(run.settings, node, pvc);
  const timeout = Math.min(run.settings.timeouts.boot, run.settings.timeouts.recover);
  const attach = async (): Promise<void> => {
    await create(run, pvcs, pvc);
    await create(run, pods, pod);
    let isNodesFault = false;
    // Only a wait that drags on is worth the calls that explain it.
    const explainFrom = performance.now() + Math.min(QUIET_MS, timeout / 2);
    const attached: Condition = async (view) => {
      const explains = performance.now() >= explainFrom;
      const waiting = await notYetAttached(run, view, node, pvc.metadata, pod.metadata, explains);
      isNodesFault = waiting?.isReadyToAttach ?? false;
      return waiting?.text;
    };
    await run.until(timeout, attached).catch((error: unknown) => {
      throw error instanceof GaveUp && isNodesFault ? new CannotAttach(error.message) : error;
    });
  };
  await thenCleanUp(
    run,
    () => thenCleanUp(run, attach, () => remove(run, pods, pod.metadata)),
    () => removePvc(run, pvc.metadata),
  );
  return { outcome: "attached" };
}

async function notYetAttached(
  run: Run,
  view: ClusterView,
  node: string,
  claimRef: Ref,
  podRef: Ref,
  explains: boolean,
): Promise<{ text: string; isReadyToAttach: boolean } | undefined> {
  const pod = await currentPod(run, view, podRef);
  // The kubelet mounts a pod's volumes before it pulls, so a cluster that cannot reach the image has its proof too.
  if (["Running", "Succeeded"].includes(pod.status.phase) || pullFailure(pod)) return undefined;
  if (pod.status.phase === "Failed") {
    throw new Error(
      `the pod that tries storage on ${node} failed: ${pod.status.reason ?? "its container did not run"}`,
    );
  }
  if (!explains) return { text: `a new volume on ${node}`, isReadyToAttach: false };
  const pvc = await run.cluster.kube.get(pvcs, claimRef);
  const volume = pvc?.spec.volumeName;
  const attachment = (await view.list(volumeAttachments)).find(
    ({ spec }) => volume && spec.source.persistentVolumeName === volume,
  );
  const cause = attachment?.status.attachError?.message ?? (await lastWarning(run, volume ? podRef : claimRef));
  const inLonghorn = (await view.listIfServed(longhornVolumes))?.find(({ metadata }) => metadata.name === volume);
  const isUnscheduled =
    inLonghorn?.status.state === "detached" &&
    inLonghorn.status.conditions.some(({ type, status }) => type === "Scheduled" && status === "False");
  const stage = !volume ? "be provisioned" : isUnscheduled ? "be scheduled" : "attach";
  return {
    text: `a new volume to ${stage} on ${node}${cause ? `: ${describeError(cause)}` : ""}`,
    isReadyToAttach: stage === "attach",
  };
}

/** Only explains a wait, so events that cannot be read are no failure. */
async function lastWarning(run: Run, { name, namespace }: Ref): Promise<string | undefined> {
  const fieldSelector = `involvedObject.name=${name},type=Warning`;
  const warnings = await run.cluster.kube.list({ ...events, namespace, fieldSelector }).catch(() => undefined);
  return warnings?.at(-1)?.message;
}
