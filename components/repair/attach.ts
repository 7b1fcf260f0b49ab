import { z } from "zod";
import { describeError } from "../../cluster/errors";
import type { Ref } from "../../cluster/kube/client";
import { kind, nodes, pods, volumeAttachments } from "../../cluster/kube/kinds";
import type { Look } from "../../gates/look";
import type { Run } from "../step";
import { claimFor, claims, removeClaim } from "./claims";
import { create, currentPod, podFor, pullFailure, remove, thenCleanUp } from "./pods";
import { chooseClass, driverRunsOn } from "./storage-class";

const events = kind("v1", "events", { message: z.string().default("") });

export type StorageProof = { outcome: "attached" } | { outcome: "skipped"; reason: string };

/** Attaches a new volume on the node, and removes it again. Throws, with the driver's error, if it does not attach. */
export async function proveStorage(run: Run, node: string): Promise<StorageProof> {
  const skipped = (reason: string): StorageProof => ({ outcome: "skipped", reason });
  const storageClass = await run.insist(() => chooseClass(run.cluster.kube, run.settings));
  if (!storageClass)
    return skipped("the cluster has no plain Longhorn class, and stores.iscsi.storageClass is not set");
  if (!(await driverRunsOn(run, storageClass, node)))
    return skipped(`${storageClass.provisioner} does not run on ${node}`);
  // Longhorn starts no instance manager on a cordoned node, and whoever cordoned it wants nothing new there.
  const current = await run.insist(() => run.cluster.kube.get(nodes, { name: node }));
  if (current?.spec.unschedulable) return skipped(`${node} is cordoned by someone else`);

  const claim = claimFor(run, storageClass, node);
  const pod = podFor(run, { purpose: "attach", node, script: "true", claim: claim.metadata.name });
  const timeout = Math.min(run.settings.timeouts.boot, run.settings.timeouts.recover);
  const attach = async (): Promise<void> => {
    await create(run, claims, claim);
    await create(run, pods, pod);
    await run.until(timeout, (look) => notYetAttached(run, look, node, claim.metadata, pod.metadata));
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
): Promise<string | undefined> {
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
  return `a new volume to ${volume ? "attach" : "be provisioned"} on ${node}${cause ? `: ${describeError(cause)}` : ""}`;
}

/** Only explains a wait, so events that cannot be read are no failure. */
async function lastWarning(run: Run, { name, namespace }: Ref): Promise<string | undefined> {
  const fieldSelector = `involvedObject.name=${name},type=Warning`;
  const warnings = await run.cluster.kube.list({ ...events, namespace, fieldSelector }).catch(() => undefined);
  return warnings?.at(-1)?.message;
}
