import { z } from "zod";
import { describeError } from "../../cluster/errors";
import type { Ref } from "../../cluster/kube/client";
import { kind, nodes, pods, volumeAttachments } from "../../cluster/kube/kinds";
import { longhornVolumes } from "../../cluster/longhorn";
import type { Turn } from "../../gates/gate";
import { Look } from "../../gates/look";
import type { Run } from "../step";
import { type Condition, GaveUp } from "../waiting";
import { claimFor, claims, removeClaim } from "./claims";
import { create, currentPod, pullFailure, remove, thenCleanUp } from "./pods";
import { chooseClass, driverRunsOn } from "./storage-class";
import { trialPod, whyUnschedulable } from "./trial-survey";

const events = kind("v1", "events", { message: z.string().default("") });

export type StorageProof = { outcome: "attached" } | { outcome: "skipped"; reason: string };

/** The volume was there to be attached, so the fault is the node's. Any other error says nothing of the node. */
export class CannotAttach extends Error {}

/** Attaches a new volume on the node, and removes it again. `turn` is the node's, in the post phase. */
export async function proveStorage(run: Run, node: string, turn?: Turn): Promise<StorageProof> {
  const skipped = (reason: string): StorageProof => ({ outcome: "skipped", reason });
  if (run.settings.stores.iscsi.skipTrial) return skipped(run.settings.stores.iscsi.skipTrial);
  const storageClass = await run.insist(() => chooseClass(run.cluster.kube, run.settings));
  if (!storageClass)
    return skipped("the cluster has no plain Longhorn class, and stores.iscsi.storageClass is not set");
  if (!(await driverRunsOn(run, storageClass, node, turn?.subjects[0]?.leftAt)))
    return skipped(`${storageClass.provisioner} does not run on ${node}`);
  // Longhorn starts no instance manager on a cordoned node, and whoever cordoned it wants nothing new there.
  const current = await run.insist(() => run.cluster.kube.get(nodes, { name: node }));
  if (current?.spec.unschedulable) return skipped(`${node} is cordoned by someone else`);

  const obstacle = turn && (await run.insist(() => whyUnschedulable(new Look(run.cluster), turn, storageClass)));
  if (obstacle) return skipped(obstacle);

  const claim = claimFor(run, storageClass, node);
  const pod = trialPod(run.settings, node, claim);
  const timeout = Math.min(run.settings.timeouts.boot, run.settings.timeouts.recover);
  const attach = async (): Promise<void> => {
    await create(run, claims, claim);
    await create(run, pods, pod);
    let isNodesFault = false;
    const attached: Condition = async (look) => {
      const waiting = await notYetAttached(run, look, node, claim.metadata, pod.metadata);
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
    () => removeClaim(run, claim.metadata),
  );
  return { outcome: "attached" };
}

async function notYetAttached(
  run: Run,
  look: Look,
  node: string,
  claimRef: Ref,
  podRef: Ref,
): Promise<{ text: string; isReadyToAttach: boolean } | undefined> {
  const pod = await currentPod(run, podRef);
  // The kubelet mounts a pod's volumes before it pulls, so a cluster that cannot reach the image has its proof too.
  if (["Running", "Succeeded"].includes(pod.status.phase) || pullFailure(pod)) return undefined;
  if (pod.status.phase === "Failed") {
    throw new Error(
      `the pod that tries storage on ${node} failed: ${pod.status.reason ?? "its container did not run"}`,
    );
  }
  const claim = await run.cluster.kube.get(claims, claimRef);
  const volume = claim?.spec.volumeName;
  const attachment = (await look.list(volumeAttachments)).find(
    ({ spec }) => volume && spec.source.persistentVolumeName === volume,
  );
  const cause = attachment?.status.attachError?.message ?? (await lastWarning(run, volume ? podRef : claimRef));
  const inLonghorn = (await look.listIfServed(longhornVolumes))?.find(({ metadata }) => metadata.name === volume);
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
