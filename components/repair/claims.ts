import { z } from "zod";
import type { Ref } from "../../cluster/kube/client";
import { type ItemOf, kind, persistentVolumes } from "../../cluster/kube/kinds";
import { hasStatus } from "../../cluster/kube/transport";
import { longhornVolumes } from "../../cluster/longhorn";
import { Look } from "../../gates/look";
import type { Run } from "../step";
import { LABELS, type Manifest, remove, uniqueSuffix } from "./pods";
import type { StorageClass } from "./storage-class";

const PREFIX = "paceline-attach-proof";
// Thin on any driver, and above the least that XFS can format.
export const TRIAL_BYTES = 512 * 1024 ** 2;

export const claims = kind("v1", "persistentvolumeclaims", {
  spec: z.object({ volumeName: z.string().optional() }),
  status: z.object({ phase: z.string().optional() }).prefault({}),
});

export function claimFor(run: Pick<Run, "settings">, storageClass: StorageClass, node: string): Manifest {
  // The pod bypasses the scheduler, which would otherwise set this.
  const waitsForPod = storageClass.volumeBindingMode === "WaitForFirstConsumer";
  const annotations = waitsForPod ? { "volume.kubernetes.io/selected-node": node } : {};
  return {
    metadata: { name: `${PREFIX}-${uniqueSuffix()}`, namespace: run.settings.namespace, labels: LABELS, annotations },
    spec: {
      storageClassName: storageClass.metadata.name,
      accessModes: ["ReadWriteOnce"],
      resources: { requests: { storage: `${TRIAL_BYTES / 1024 ** 2}Mi` } },
    },
  };
}

/** A volume does not inherit its claim's labels, so its claim's name is all that marks it as ours. */
export function trialClaimOf({ spec: { claimRef } }: ItemOf<typeof persistentVolumes>): Ref | undefined {
  return claimRef && new RegExp(`^${PREFIX}-[0-9a-f]{8}$`).test(claimRef.name) ? claimRef : undefined;
}

/** Ends only when the volume behind the claim has gone too, whatever its class would have kept. */
export async function removeClaim(run: Run, claim: Ref): Promise<void> {
  const { kube } = run.cluster;
  const handles = new Set<string>();
  const released = new Set<string>();

  async function volumeLeft(look: Look): Promise<string | undefined> {
    const ours = (await look.list(persistentVolumes)).filter(
      ({ spec }) => spec.claimRef?.name === claim.name && spec.claimRef.namespace === claim.namespace,
    );
    for (const { metadata, spec } of ours.filter((volume) => !released.has(volume.metadata.name))) {
      if (spec.csi) handles.add(spec.csi.volumeHandle);
      await kube
        .patch(persistentVolumes, metadata, { spec: { persistentVolumeReclaimPolicy: "Delete" } })
        .catch(unlessGone);
      released.add(metadata.name);
    }
    const left =
      ours[0] ?? (await look.listIfServed(longhornVolumes))?.find(({ metadata }) => handles.has(metadata.name));
    return left && `trial volume ${left.metadata.name} to be deleted`;
  }

  // Once before the claim goes, to learn the volume's handle. If that fails, the wait below makes up for it.
  await volumeLeft(new Look(run.cluster)).catch(() => undefined);
  await remove(run, claims, claim);
  await run.until(run.settings.timeouts.drain, volumeLeft, { confirm: true });
}

function unlessGone(error: unknown): void {
  if (!hasStatus(error, 404)) throw error;
}
