import type { V1PersistentVolume, V1PersistentVolumeClaim, V1StorageClass } from "@kubernetes/client-node";
import { keyOf } from "../cluster/kube";
import type { LabContext } from "../context";
import { DRIVER, persistentVolume } from "./csi";
import type { Volume } from "./volume";

/** Makes a volume for each new claim of a Longhorn class, and deletes one whose claim has gone. Gives its trigger. */
export function startProvisioner(
  lab: LabContext,
  volumes: Map<string, Volume>,
  create: (name: string, claim: string, replicas: number) => void,
  onChange: () => void,
): () => void {
  const claims = lab.watch<V1PersistentVolumeClaim>("/api/v1/persistentvolumeclaims");
  const persistent = lab.watch<V1PersistentVolume>("/api/v1/persistentvolumes");
  const classes = lab.watch<V1StorageClass>("/apis/storage.k8s.io/v1/storageclasses");

  const trigger = lab.life.reconciler(async () => {
    for (const claim of claims.all()) {
      const { namespace, name: claimName, uid, annotations, deletionTimestamp } = claim.metadata;
      const { storageClassName = "", volumeName, accessModes, resources } = claim.spec!;
      const [name, storageClass] = [`pvc-${uid}`, classes.get(storageClassName)];
      if (storageClass?.provisioner !== DRIVER || volumeName || deletionTimestamp || volumes.has(name)) continue;
      // Only the scheduler selects a node, so a pod that names its own never gets such a volume.
      const isPlaced = annotations?.["volume.kubernetes.io/selected-node"];
      if (storageClass.volumeBindingMode === "WaitForFirstConsumer" && !isPlaced) continue;
      create(name, keyOf(claim), Number(storageClass.parameters?.numberOfReplicas ?? 3));
      onChange();
      const terms = {
        storageClassName,
        accessModes,
        capacity: resources?.requests,
        persistentVolumeReclaimPolicy: storageClass.reclaimPolicy,
      };
      await lab.kube.apply([persistentVolume(name, { namespace, name: claimName, uid }, terms)]);
    }
    for (const { metadata, spec, status } of persistent.all()) {
      const isDue = status?.phase === "Released" && spec?.persistentVolumeReclaimPolicy === "Delete";
      if (!isDue || volumes.get(metadata.name)?.state !== "detached") continue;
      volumes.delete(metadata.name);
      onChange();
      await lab.kube.insist("DELETE", `/api/v1/persistentvolumes/${metadata.name}`);
    }
  });
  for (const watched of [claims, persistent, classes]) watched.on(trigger);
  return trigger;
}
