import { longhornVolumes } from "../../../cluster/addons/longhorn";
import type { Ref } from "../../../cluster/kube/client";
import { pvcs, type ItemOf, persistentVolumes, type StorageClass } from "../../../cluster/kube/kinds";
import { hasStatus } from "../../../cluster/util/errors";
import { ClusterView } from "../../../gates/framework/cluster-view";
import type { Run } from "../../framework/step";
import { glance } from "../../framework/waiting";
import { LABELS, type Manifest, remove, uniqueSuffix } from "../helper-pods/pods";

const PREFIX = "paceline-attach-proof";
// Thin on any driver, and above the least that XFS can format.
export const TRIAL_BYTES = 512 * 1024 ** 2;

export function pvcFor(run: Pick<Run, "settings">, storageClass: StorageClass, node: string): Manifest {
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

/** A volume does not inherit its PVC's labels, so its PVC's name is all that marks it as ours. */
export function trialPvcOf({ spec: { claimRef } }: ItemOf<typeof persistentVolumes>): Ref | undefined {
  return claimRef && new RegExp(`^${PREFIX}-[0-9a-f]{8}$`).test(claimRef.name) ? claimRef : undefined;
}

/** Ends only when the volume behind the PVC has gone too, whatever its class would have kept. */
export async function removePvc(run: Run, pvc: Ref): Promise<void> {
  const { kube } = run.cluster;
  const handles = new Set<string>();
  const released = new Set<string>();

  async function volumeLeft(view: ClusterView): Promise<string | undefined> {
    const ours = (await view.list(persistentVolumes)).filter(
      ({ spec }) => spec.claimRef?.name === pvc.name && spec.claimRef.namespace === pvc.namespace,
    );
    for (const { metadata, spec } of ours.filter((volume) => !released.has(volume.metadata.name))) {
      if (spec.csi) handles.add(spec.csi.volumeHandle);
      await kube
        .patch(persistentVolumes, metadata, { spec: { persistentVolumeReclaimPolicy: "Delete" } })
        .catch(unlessGone);
      released.add(metadata.name);
    }
    const left =
      ours[0] ?? (await view.listIfServed(longhornVolumes))?.find(({ metadata }) => handles.has(metadata.name));
    return left && `trial volume ${left.metadata.name} to be deleted`;
  }

  // Once before the PVC goes, to learn the volume's handle. If that fails, the wait below makes up for it.
  await glance(run, (view) => volumeLeft(view).catch(() => undefined)).catch(() => undefined);
  if (released.size === 0) await volumeLeft(new ClusterView(run.cluster)).catch(() => undefined);
  await remove(run, pvcs, pvc);
  await run.until(run.settings.timeouts.drain, volumeLeft, { confirm: true });
}

function unlessGone(error: unknown): void {
  if (!hasStatus(error, 404)) throw error;
}
