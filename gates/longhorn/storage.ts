// Longhorn's objects joined into what the rules ask about. A status field alone is never trusted, since it lags.
import type { Engine, InstanceManager, LonghornNode, Replica, Settings, Volume } from "../../cluster/addons/longhorn";
import * as longhorn from "../../cluster/addons/longhorn";
import {
  isReady,
  isTrue,
  type ItemOf,
  type Kind,
  type KubeNode,
  nodes,
  persistentVolumes,
  volumeAttachments,
} from "../../cluster/kube/kinds";
import { groupBy } from "../../cluster/util/collections";
import type { ClusterView } from "../framework/cluster-view";
import type { GateContext } from "../framework/gate";

export interface Storage {
  volumes: VolumeView[];
  kubeNodes: Map<string, KubeNode>;
  nodes: Map<string, LonghornNode>;
  /** Not read for the pre phase, in which no rule asks about them. */
  managers: Map<string, InstanceManager[]>;
  settings: Settings;
}

export interface VolumeView {
  volume: Volume;
  /** Its PVC's `namespace/name` where it has one, since that is the name its owner knows. */
  name: string;
  replicas: Replica[];
  /** The active engine, if it runs. */
  engine?: Engine;
  attachments: ItemOf<typeof volumeAttachments>[];
  /** Who wants it attached. Longhorn keeps this from 1.5 on. */
  requesters?: { type: string; nodeID: string }[];
}

/** What `readStorage` lists. */
export const STORAGE_KINDS: Kind[] = [
  nodes,
  persistentVolumes,
  volumeAttachments,
  longhorn.longhornVolumes,
  longhorn.longhornReplicas,
  longhorn.longhornEngines,
  longhorn.longhornNodes,
  longhorn.instanceManagers,
  longhorn.longhornSettings,
  longhorn.attachmentTickets,
];

export async function readStorage(
  view: ClusterView,
  context?: Pick<GateContext, "phase">,
): Promise<Storage | undefined> {
  const [volumes, persistent] = await Promise.all([
    view.listIfServed(longhorn.longhornVolumes),
    view.list(persistentVolumes),
  ]);
  const handles = new Map(
    persistent.flatMap(({ metadata, spec: { csi } }) =>
      csi?.driver === longhorn.LONGHORN_DRIVER ? [[metadata.name, csi.volumeHandle]] : [],
    ),
  );
  if (!volumes && handles.size === 0) return undefined;
  if (!volumes) throw new Error("the cluster has Longhorn volumes, but does not serve longhorn.io/v1beta2");

  const [replicas, engines, storageNodes, managers, settings, tickets, attachments, kubeNodes] = await Promise.all([
    view.list(longhorn.longhornReplicas),
    view.list(longhorn.longhornEngines),
    view.list(longhorn.longhornNodes),
    context?.phase === "pre" ? [] : view.list(longhorn.instanceManagers),
    view.list(longhorn.longhornSettings),
    view.listIfServed(longhorn.attachmentTickets),
    view.list(volumeAttachments),
    view.list(nodes),
  ]);
  const replicasOf = groupBy(replicas, ({ spec }) => spec.volumeName);
  const enginesOf = groupBy(engines, ({ spec }) => spec.volumeName);
  const ticketsOf = new Map(
    tickets?.map(({ metadata, spec }) => [metadata.name, Object.values(spec.attachmentTickets)]),
  );
  const attachmentsOf = groupBy(attachments, ({ spec: { attacher, source } }) => {
    const name = source.persistentVolumeName ?? "";
    return attacher === longhorn.LONGHORN_DRIVER ? (handles.get(name) ?? name) : undefined;
  });

  return {
    volumes: volumes
      .filter(({ metadata, status }) => !metadata.deletionTimestamp && status.state !== "deleting")
      .map((volume) => {
        const { name } = volume.metadata;
        return {
          volume,
          name: longhorn.pvcOf(volume) ?? name,
          replicas: replicasOf.get(name) ?? [],
          engine: enginesOf.get(name)?.find(({ spec, status }) => spec.active && status.currentState === "running"),
          attachments: attachmentsOf.get(name) ?? [],
          requesters: ticketsOf.get(name),
        };
      }),
    kubeNodes: new Map(kubeNodes.map((node) => [node.metadata.name, node])),
    nodes: new Map(storageNodes.map((node) => [node.metadata.name, node])),
    managers: groupBy(managers, ({ spec }) => spec.nodeID),
    settings: longhorn.readSettings(settings),
  };
}

/** `db/data (pvc-1234)`. */
export function titleOf({ name, volume: { metadata } }: VolumeView): string {
  return name === metadata.name ? `volume ${name}` : `volume ${name} (${metadata.name})`;
}

export function isDeclared(
  { name, volume }: VolumeView,
  { policy: { outages } }: Pick<GateContext, "policy">,
): boolean {
  return outages.volumes.includes(name) || outages.volumes.includes(volume.metadata.name);
}

/** A volume that was never attached has nothing to lose. */
export function holdsData({ replicas, volume }: VolumeView): boolean {
  return volume.status.state === "attached" || replicas.some(({ spec }) => spec.healthyAt || spec.failedAt);
}

export function isShared({ volume: { spec } }: VolumeView): boolean {
  return spec.accessMode === "rwx" && !spec.migratable;
}

export function isNodeUp(storage: Storage, name: string): boolean {
  const [kube, node] = [storage.kubeNodes.get(name), storage.nodes.get(name)];
  return kube !== undefined && node !== undefined && isReady(kube) && isTrue(node.status.conditions, "Ready");
}

export function isDiskUp(storage: Storage, { spec }: Replica): boolean {
  const disks = Object.values(storage.nodes.get(spec.nodeID)?.status.diskStatus ?? {});
  return disks.some(({ diskUUID, conditions }) => diskUUID === spec.diskID && isTrue(conditions, "Ready"));
}

/** The replicas that the volume could be served from now. Those on parked nodes never count. */
export function usableReplicas(
  volumeView: VolumeView,
  storage: Storage,
  context: Pick<GateContext, "phase" | "excused" | "policy">,
): Replica[] {
  const { state, currentNodeID } = volumeView.volume.status;
  // An engine that went down with an excused node can vouch for nothing, and the replicas are as it left them.
  const isOrphaned = context.phase === "pre" && context.excused.includes(currentNodeID) && !volumeView.engine;
  const isServing = (replica: Replica): boolean =>
    replica.status.currentState === "running" &&
    volumeView.engine?.status.replicaModeMap[replica.metadata.name] === "RW";
  return volumeView.replicas.filter(
    (replica) =>
      longhorn.isHealthyReplica(replica) &&
      !context.policy.parked.includes(replica.spec.nodeID) &&
      isNodeUp(storage, replica.spec.nodeID) &&
      isDiskUp(storage, replica) &&
      (state !== "attached" || isOrphaned || isServing(replica)),
  );
}

export function nodesOf(replicas: Replica[]): Set<string> {
  return new Set(replicas.map(({ spec }) => spec.nodeID).filter((name) => name !== ""));
}

/** Such as `40%`, or undefined when no replica is being rebuilt. */
export function rebuildProgress({ engine }: VolumeView): number | undefined {
  const running = Object.values(engine?.status.rebuildStatus ?? {}).filter(({ isRebuilding }) => isRebuilding);
  if (running.length > 0) return Math.min(...running.map(({ progress }) => progress));
  return Object.values(engine?.status.replicaModeMap ?? {}).includes("WO") ? 0 : undefined;
}
