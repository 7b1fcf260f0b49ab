// The Kubernetes side of Longhorn's volumes: what is installed, claims, and attachments.
import { createHash } from "node:crypto";
import type { Manifest } from "../cluster/kube";
import type { VolumeSpec } from "../scenario";
import { API_VERSION, NAMESPACE, RELEASE } from "./resources";
import type { Volume } from "./volume";

export const DRIVER = "driver.longhorn.io";
const STORAGE = "storage.k8s.io/v1";

export const DEFAULT_SETTINGS = {
  "current-longhorn-version": RELEASE,
  "node-drain-policy": "block-if-contains-last-replica",
  "auto-salvage": "true",
  "default-replica-count": '{"v1":"3","v2":"3"}',
  "replica-replenishment-wait-interval": "600",
  "concurrent-replica-rebuild-per-node-limit": "5",
  "disable-scheduling-on-cordoned-node": "true",
  "replica-soft-anti-affinity": "false",
  "replica-zone-soft-anti-affinity": "true",
  "offline-replica-rebuilding": "false",
  "detach-manually-attached-volumes-when-cordoned": "false",
};

export function installation(nodes: string[], settings: Record<string, string>): Manifest[] {
  const labels = { app: "longhorn-manager" };
  const nodeSelectorTerms = [{ matchExpressions: [{ key: "kubernetes.io/hostname", operator: "In", values: nodes }] }];
  const manager = {
    priorityClassName: "longhorn-critical",
    tolerations: [{ operator: "Exists" }],
    affinity: { nodeAffinity: { requiredDuringSchedulingIgnoredDuringExecution: { nodeSelectorTerms } } },
    containers: [{ name: "longhorn-manager", image: `longhornio/longhorn-manager:${RELEASE}` }],
  };
  return [
    {
      apiVersion: "v1",
      kind: "Namespace",
      metadata: { name: NAMESPACE, labels: { "pod-security.kubernetes.io/enforce": "privileged" } },
    },
    { apiVersion: "scheduling.k8s.io/v1", kind: "PriorityClass", metadata: { name: "longhorn-critical" }, value: 1e9 },
    { apiVersion: STORAGE, kind: "CSIDriver", metadata: { name: DRIVER }, spec: { attachRequired: true } },
    {
      apiVersion: STORAGE,
      kind: "StorageClass",
      metadata: { name: "longhorn", annotations: { "storageclass.kubernetes.io/is-default-class": "true" } },
      provisioner: DRIVER,
      parameters: { numberOfReplicas: "3" },
    },
    {
      apiVersion: "apps/v1",
      kind: "DaemonSet",
      metadata: { name: "longhorn-manager", namespace: NAMESPACE },
      spec: { selector: { matchLabels: labels }, template: { metadata: { labels }, spec: manager } },
    },
    ...nodes.map((name) => ({
      apiVersion: STORAGE,
      kind: "CSINode",
      metadata: { name },
      spec: { drivers: [{ name: DRIVER, nodeID: name }] },
    })),
    ...Object.entries(settings).map(([name, value]) => ({
      apiVersion: API_VERSION,
      kind: "Setting",
      metadata: { name, namespace: NAMESPACE },
      value,
    })),
  ];
}

export function persistentVolume(name: string, claimRef: object, terms: object = {}): Manifest {
  const usual = {
    capacity: { storage: "1Gi" },
    accessModes: ["ReadWriteOnce"],
    storageClassName: "longhorn",
    persistentVolumeReclaimPolicy: "Delete",
  };
  return {
    apiVersion: "v1",
    kind: "PersistentVolume",
    metadata: { name, annotations: { "pv.kubernetes.io/provisioned-by": DRIVER } },
    spec: { ...usual, ...terms, claimRef, csi: { driver: DRIVER, volumeHandle: name, fsType: "ext4" } },
  };
}

export function claim({ name, namespace }: VolumeSpec): Manifest {
  const spec = {
    volumeName: name,
    storageClassName: "longhorn",
    accessModes: ["ReadWriteOnce"],
    resources: { requests: { storage: "1Gi" } },
  };
  return { apiVersion: "v1", kind: "PersistentVolumeClaim", metadata: { name, namespace }, spec };
}

/** The first pod is placed by hand. The StatefulSet adopts it, and its successors go wherever the scheduler likes. */
export function workload({ name, namespace, attachedTo }: VolumeSpec): { pod: Manifest; controller: Manifest } {
  const labels = { app: name };
  const spec = {
    containers: [{ name: "app", image: "app", volumeMounts: [{ name: "data", mountPath: "/data" }] }],
    volumes: [{ name: "data", persistentVolumeClaim: { claimName: name } }],
  };
  const identity = {
    name: `${name}-0`,
    namespace,
    labels: { ...labels, "statefulset.kubernetes.io/pod-name": `${name}-0` },
  };
  return {
    pod: { apiVersion: "v1", kind: "Pod", metadata: identity, spec: { ...spec, nodeName: attachedTo } },
    controller: {
      apiVersion: "apps/v1",
      kind: "StatefulSet",
      metadata: { name, namespace },
      spec: {
        replicas: 1,
        updateStrategy: { type: "OnDelete" },
        selector: { matchLabels: labels },
        template: { metadata: { labels }, spec },
      },
    },
  };
}

export function volumeAttachment(volume: Volume, node: string): [string, object][] {
  const name = `csi-${createHash("sha256")
    .update(volume.name + DRIVER + node)
    .digest("hex")}`;
  const path = `/apis/${STORAGE}/volumeattachments/${name}`;
  const spec = { attacher: DRIVER, nodeName: node, source: { persistentVolumeName: volume.name } };
  const error = volume.isFaulted ? "the volume is faulted" : volume.node === node && volume.attachError;
  const message = `rpc error: code = Internal desc = volume ${volume.name} failed to attach to node ${node}: ${error}`;
  return [
    [path, { apiVersion: STORAGE, kind: "VolumeAttachment", metadata: { name }, spec }],
    [`${path}/status`, { status: { attached: isAttachedTo(volume, node), attachError: error ? { message } : null } }],
  ];
}

export function nodeVolumes(node: string, volumes: Volume[]): [string, object] {
  const names = volumes
    .filter((volume) => isAttachedTo(volume, node))
    .map(({ name }) => `kubernetes.io/csi/${DRIVER}^${name}`);
  const status = { volumesInUse: names, volumesAttached: names.map((name) => ({ name, devicePath: "" })) };
  return [`/api/v1/nodes/${node}/status`, { status }];
}

function isAttachedTo(volume: Volume, node: string): boolean {
  return volume.node === node && (volume.state === "attached" || volume.engine !== undefined);
}
