// Storage that no other gate watches. All that can be done for it is to say so, and to go slowly.
import { z } from "zod";
import { isLinstorController, LINSTOR_DRIVER } from "../../cluster/addons/linstor";
import { LONGHORN_DRIVER } from "../../cluster/addons/longhorn";
import { cephClusters } from "../../cluster/addons/rook";
import { pods, type StorageClass, storageClasses, persistentVolumes } from "../../cluster/kube/kinds";
import { groupBy } from "../../cluster/util/collections";
import { listOf } from "../../cluster/util/schemas";
import { count, formatDuration } from "../../cluster/util/text";
import type { ClusterView } from "../framework/cluster-view";
import type { Finding, Gate } from "../framework/gate";
import { traitsOf } from "../framework/operations";

/** Drivers whose data is on a server or a cloud's disks, or on one node alone. Any other may keep replicas. */
const NO_REPLICAS = [
  /^(nfs|smb|hostpath)\.csi\.k8s\.io$|^secrets-store\.csi\.k8s\.io$/,
  /^(ebs|efs|fsx|s3)\.csi\.aws\.com$|\.csi\.azure\.com$|\.csi\.storage\.gke\.io$/,
  /^csi\.(hetzner\.cloud|vsphere\.vmware\.com|proxmox\.sinextra\.dev|trident\.netapp\.io|san\.synology\.com)$/,
  /^cinder\.csi\.openstack\.org$|^dobs\.csi\.digitalocean\.com$|democratic-csi/,
  /^topolvm\.|^(zfs|local)\.csi\.openebs\.io$|^directpv-min-io$/,
];
const CEPH = /(^|\.)(rbd|cephfs|nfs)\.csi\.ceph\.com$/;
/** What LINSTOR, Mayastor, Portworx and others call the number of copies in a storage class. */
const COPIES = /^(.*\/)?(placementCount|autoPlace|repl|replicas|replicaCount|numberOfReplicas)$/;

const options = z.object({
  noReplicas: listOf(z.string().trim().toLowerCase()).describe("CSI drivers that keep no replicas on the nodes."),
});
type Options = z.infer<typeof options>;

interface Driver {
  name: string;
  volumes: number;
  /** The most copies that one of its classes asks for. 0 if none says. */
  copies: number;
  mayKeepReplicas: boolean;
}

export const unwatchedStorageGate: Gate<Driver[], Options> = {
  name: "unwatchedStorage",
  phases: ["pre", "post"],
  settlesOnWarning: true,
  options,
  reads: [pods, persistentVolumes, storageClasses, cephClusters],

  async read(view, context, { noReplicas }) {
    if (!traitsOf(context).drains) return undefined;
    const inUse = groupBy(await view.list(persistentVolumes), ({ spec }) => spec.claimRef && spec.csi?.driver);
    const drivers: Driver[] = [];
    for (const [name, { length: volumes }] of inUse) {
      const watcher = await watcherOf(view, name);
      if (watcher === "gate") continue;
      const copies = copiesIn(await view.list(storageClasses), name);
      const isKnown = watcher === "elsewhere" || (copies < 2 && NO_REPLICAS.some((pattern) => pattern.test(name)));
      drivers.push({ name, volumes, copies, mayKeepReplicas: !isKnown && !noReplicas.includes(name) });
    }
    return drivers.length > 0 ? drivers : undefined;
  },

  judge(drivers, { policy }) {
    return drivers
      .filter(({ mayKeepReplicas }) => mayKeepReplicas)
      .map(({ name, volumes, copies }): Finding => {
        const keeps = copies > 1 ? `keeps ${copies} copies of a volume on the nodes` : "may keep replicas on the nodes";
        const hold = `Each node is held for timeouts.settle (${formatDuration(policy.timeouts.settle)}) once it is back`;
        const fix = [
          "Raise timeouts.settle to cover a resync, or wait for the driver's own word, with its kind and field:",
          `paceline:gates: { checks: { list: [{ apiVersion: GROUP/VERSION, kind: KIND, expr: 'status.FIELD == "HEALTHY"' }] } }`,
          `If it keeps none: paceline:gates: { unwatchedStorage: { noReplicas: [${name}] } }`,
        ];
        const found = `no gate watches the CSI driver ${name} (${count(volumes, "volume")}), which ${keeps}. ${hold}`;
        return { verdict: "warn", found, fix: fix.join("\n") };
      });
  },

  describe(drivers) {
    const harmless = drivers.filter(({ mayKeepReplicas }) => !mayKeepReplicas).map(({ name }) => `  ${name}`);
    return harmless.length > 0 ? ["CSI drivers that no gate watches, with no replicas on the nodes:", ...harmless] : [];
  },
};

async function watcherOf(view: ClusterView, driver: string): Promise<"gate" | "elsewhere" | undefined> {
  if (driver === LONGHORN_DRIVER) return "gate";
  if (driver === LINSTOR_DRIVER) return (await view.list(pods)).some(isLinstorController) ? "gate" : undefined;
  const clusters = CEPH.test(driver) ? ((await view.listIfServed(cephClusters)) ?? []) : [];
  if (clusters.length === 0) return undefined;
  return clusters.every(({ spec }) => spec.external?.enable) ? "elsewhere" : "gate";
}

function copiesIn(classes: StorageClass[], driver: string): number {
  const parameters = classes.flatMap((each) => (each.provisioner === driver ? Object.entries(each.parameters) : []));
  return Math.max(0, ...parameters.map(([key, value]) => (COPIES.test(key) ? Number(value) || 0 : 0)));
}
