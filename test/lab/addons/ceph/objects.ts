// The Kubernetes objects that Rook keeps, with its names and labels.
import type { Manifest } from "../../cluster/kube";
import { crushName, type Daemon } from "./storage";

export const NAMESPACE = "rook-ceph";
export const ROOK = "ceph.rook.io/v1";

export const object = (apiVersion: string, kind: string, name: string, rest: object): Manifest => ({
  apiVersion,
  kind,
  metadata: { name, namespace: NAMESPACE },
  ...rest,
});

export function deployment(name: string, labels: Record<string, string>, host?: string): Manifest {
  const spec = {
    containers: [{ name: labels.app, image: "quay.io/ceph/ceph:v20" }],
    nodeSelector: host && { "kubernetes.io/hostname": host },
    tolerations: [{ key: "node-role.kubernetes.io/control-plane", operator: "Exists" }],
  };
  const template = { metadata: { labels }, spec };
  return object("apps/v1", "Deployment", name, {
    spec: { selector: { matchLabels: labels }, strategy: { type: "Recreate" }, template },
  });
}

export function daemonDeployment({ type, id, host }: Daemon): Manifest {
  const placed = type === "osd" && {
    "ceph-osd-id": id,
    "device-class": "ssd",
    "topology-location-host": crushName(host),
  };
  return deployment(
    `rook-ceph-${type}-${id}`,
    { app: `rook-ceph-${type}`, ceph_daemon_id: id, [type]: id, ...placed },
    host,
  );
}

/** As an entry for a Mirror. */
export function budget(name: string, maxUnavailable: number, selector: object): [string, Manifest] {
  const manifest = object("policy/v1", "PodDisruptionBudget", name, { spec: { maxUnavailable, selector } });
  return [`/apis/policy/v1/namespaces/${NAMESPACE}/poddisruptionbudgets/${name}`, manifest];
}

export function drainState(domain: string): [string, Manifest] {
  const manifest = object("v1", "ConfigMap", "rook-ceph-pdbstatemap", { data: { "draining-failure-domain": domain } });
  return [`/api/v1/namespaces/${NAMESPACE}/configmaps/${manifest.metadata.name}`, manifest];
}
