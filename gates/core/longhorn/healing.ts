// Whether Longhorn has anywhere to rebuild. Waiting for a rebuild that cannot happen would never end.
import { isTrue } from "../../../cluster/kube/kinds";
import type { LonghornNode, Replica, Volume } from "../../../cluster/longhorn";
import type { Turn } from "../../gate";
import { isOurCordon } from "../turn";
import { isNodeUp, nodesOf, type Storage, type VolumeView } from "./storage";

/** Nodes that are on their way back. What Longhorn says of them, and of scheduling without them, is out of date. */
function returning(turn: Turn): string[] {
  if (turn.operation === "replace") return [];
  return turn.phase === "pre" ? turn.excused : turn.subjects.map(({ name }) => name);
}

/** How many usable replicas the volume will have once Longhorn has done what it can. */
export function reachableReplicas(view: VolumeView, usable: Replica[], storage: Storage, turn: Turn): number {
  const wanted = view.volume.spec.numberOfReplicas;
  const hosts = possibleHosts(view, storage, turn);
  if (hosts.length > 0 && mayShareNode(view, storage)) return wanted;

  const taken = nodesOf(usable);
  const free = hosts.filter((name) => !taken.has(name));
  if (isOn(view.volume.spec.replicaZoneSoftAntiAffinity, storage.settings["replica-zone-soft-anti-affinity"])) {
    return Math.min(wanted, usable.length + free.length);
  }
  const freeZones = new Set(free.map((name) => zoneOf(storage, name)));
  for (const name of taken) freeZones.delete(zoneOf(storage, name));
  return Math.min(wanted, usable.length + freeZones.size);
}

/** The nodes on which Longhorn would rebuild a replica of this volume. */
export function possibleHosts(view: VolumeView, storage: Storage, turn: Turn): string[] {
  const holders = nodesOf(view.replicas);
  const back = new Set(returning(turn));
  const isRefused = view.volume.status.conditions.some(
    ({ type, status }) => type === "Scheduled" && status === "False",
  );
  const shunsCordons = storage.settings["disable-scheduling-on-cordoned-node"] === "true";

  return [...storage.nodes].flatMap(([name, node]) => {
    const kube = storage.kubeNodes.get(name);
    if (!kube || turn.policy.parked.includes(name)) return [];
    // Our own cordon will be lifted, or has been already and this list is behind.
    const isOurs = isOurCordon(kube) || turn.phase === "pre";
    const isCordoned = kube.spec.unschedulable && !(back.has(name) && isOurs);
    if (isCordoned && shunsCordons) return [];
    if (!back.has(name) && (!isNodeUp(storage, name) || (isRefused && !holders.has(name)))) return [];
    return accepts(node, view.volume.spec, { isHolder: holders.has(name), isBack: back.has(name), storage })
      ? [name]
      : [];
  });
}

export function mayShareNode({ volume }: VolumeView, { settings }: Storage): boolean {
  return isOn(volume.spec.replicaSoftAntiAffinity, settings["replica-soft-anti-affinity"]);
}

export function zoneOf({ kubeNodes }: Storage, name: string): string {
  return kubeNodes.get(name)?.metadata.labels["topology.kubernetes.io/zone"] ?? "";
}

export function accepts(
  { spec, status }: LonghornNode,
  wanted: Pick<Volume["spec"], "size" | "nodeSelector" | "diskSelector">,
  { isHolder, isBack, storage }: { isHolder: boolean; isBack: boolean; storage: Storage },
): boolean {
  const isOpen = (place: { allowScheduling: boolean; evictionRequested: boolean; tags: string[] }, tags: string[]) =>
    place.allowScheduling && !place.evictionRequested && tags.every((tag) => place.tags.includes(tag));
  const overProvisioning = Number(storage.settings["storage-over-provisioning-percentage"]) / 100;
  const leastFree = Number(storage.settings["storage-minimal-available-percentage"]) / 100;

  return (
    isOpen(spec, wanted.nodeSelector) &&
    Object.entries(status.diskStatus).some(([name, diskStatus]) => {
      const { conditions, storageMaximum, storageAvailable = 0, storageScheduled = 0 } = diskStatus;
      const disk = spec.disks[name];
      if (disk && !isOpen(disk, wanted.diskSelector)) return false;
      if (!isTrue(conditions, "Ready")) return isBack;
      // A disk that is only overcommitted takes no new replica, but Longhorn still rebuilds one that failed on it.
      if (conditions.some(({ reason, status }) => reason === "DiskPressure" && status === "False")) {
        return isHolder && storageAvailable > (storageMaximum ?? Infinity) * leastFree;
      }
      const capacity = ((storageMaximum ?? Infinity) - (disk?.storageReserved ?? 0)) * overProvisioning;
      return isHolder || storageScheduled + (wanted.size ?? 0) <= capacity;
    })
  );
}

/** A volume's own choice wins over the global setting, unless it is `ignored`. */
function isOn(own: string, global: string): boolean {
  return own === "enabled" || (own !== "disabled" && global === "true");
}
