// Longhorn's custom resources, with the fields that its v1beta2 API has.
import { createHash } from "node:crypto";
import type { Pod } from "../context";
import type { Replica, Volume } from "./volume";

export const NAMESPACE = "longhorn-system";
export const API_VERSION = "longhorn.io/v1beta2";
export const API = `/apis/${API_VERSION}/namespaces/${NAMESPACE}`;
export const RELEASE = "v1.12.1";
const SIZE = 1024 ** 3;
export const KINDS = {
  Volume: "volumes",
  Replica: "replicas",
  Engine: "engines",
  Node: "nodes",
  InstanceManager: "instancemanagers",
  Setting: "settings",
  ShareManager: "sharemanagers",
};

/** Every step names each replica's disk and manager anew. */
const digests = new Map<string, string>();
function md5(text: string): string {
  if (!digests.has(text)) digests.set(text, createHash("md5").update(text).digest("hex"));
  return digests.get(text)!;
}

const diskId = (node: string) => md5(`disk ${node}`).replace(/(.{8})(.{4})(.{4})(.{4})/, "$1-$2-$3-$4-");
export const managerName = (node: string): string => `instance-manager-${md5(node)}`;

export function managerLabels(node: string): Record<string, string> {
  return {
    "longhorn.io/component": "instance-manager",
    "longhorn.io/instance-manager-type": "aio",
    "longhorn.io/data-engine": "v1",
    "longhorn.io/managed-by": "longhorn-manager",
    "longhorn.io/node": node,
  };
}

function resource(kind: keyof typeof KINDS, name: string, labels: object, fields: object): [string, object] {
  return [`${API}/${KINDS[kind]}/${name}`, { apiVersion: API_VERSION, kind, metadata: { name, labels }, ...fields }];
}

const condition = (type: string, failure?: string) => ({
  type,
  status: failure ? "False" : "True",
  reason: failure ?? "",
  message: "",
});

export function volumeResources(volume: Volume, users: Pod[]): [string, object][] {
  const { name, state, node, wanted, replicas, degradedSince } = volume;
  const [namespace, pvcName] = volume.claim.split("/");
  const workloadsStatus = users.map(({ metadata, status }) => {
    const [owner] = metadata.ownerReferences ?? [];
    return { podName: metadata.name, podStatus: status?.phase, workloadName: owner?.name, workloadType: owner?.kind };
  });
  const spec = {
    numberOfReplicas: wanted,
    size: `${SIZE}`,
    nodeID: state === "detaching" ? "" : node,
    frontend: "blockdev",
  };
  const modes = { accessMode: "rwo", dataLocality: "disabled", dataEngine: "v1", migratable: false };
  const status = {
    state,
    robustness: volume.robustness,
    currentNodeID: node,
    currentMigrationNodeID: "",
    lastDegradedAt: degradedSince ? new Date(degradedSince).toISOString().replace(/\.\d+/, "") : "",
    actualSize: volume.hasData ? SIZE / 4 : 0,
    restoreRequired: false,
    isStandby: false,
    expansionRequired: false,
    cloneStatus: { state: "" },
    shareState: "",
    conditions: [condition("Scheduled", replicas.length < wanted ? "ReplicaSchedulingFailure" : undefined)],
    kubernetesStatus: { namespace, pvcName, pvName: name, pvStatus: "Bound", workloadsStatus },
  };
  return [
    ...replicas.map((replica) => replicaResource(volume, replica)),
    engineResource(volume),
    resource("Volume", name, { longhornvolume: name }, { spec: { ...spec, ...modes, ...volume.spec }, status }),
  ];
}

function replicaResource(volume: Volume, { name, node, process, ...times }: Replica): [string, object] {
  const state = process ? "running" : "stopped";
  const spec = {
    volumeName: volume.name,
    nodeID: node,
    diskID: diskId(node),
    dataEngine: "v1",
    active: true,
    desireState: state,
  };
  const status = { currentState: state, instanceManagerName: process ? managerName(node) : "" };
  return resource(
    "Replica",
    name,
    { longhornvolume: volume.name, longhornnode: node },
    { spec: { ...spec, ...times }, status },
  );
}

function engineResource({ name, node, state, engine, replicas }: Volume): [string, object] {
  const running = replicas.flatMap(({ name, process }, index) =>
    process ? [{ name, ...process, address: `${process.manager}:${10000 + 10 * index}` }] : [],
  );
  const rebuilding = running.filter(({ rebuiltAt }) => rebuiltAt);
  const progress = { isRebuilding: true, progress: 50, state: "in_progress", error: "" };
  const withoutEngine = { attached: "unknown", attaching: "starting", detaching: "stopping", detached: "stopped" };
  const status = {
    currentState: engine ? "running" : withoutEngine[state],
    instanceManagerName: engine ? managerName(node) : "",
    ...(engine && {
      replicaModeMap: Object.fromEntries(running.map(({ name, rebuiltAt }) => [name, rebuiltAt ? "WO" : "RW"])),
      currentReplicaAddressMap: Object.fromEntries(running.map(({ name, address }) => [name, address])),
    }),
    ...(rebuilding.length > 0 && {
      rebuildStatus: Object.fromEntries(rebuilding.map(({ address }) => [`tcp://${address}`, progress])),
    }),
  };
  const spec = {
    volumeName: name,
    nodeID: node,
    dataEngine: "v1",
    active: true,
    desireState: node ? "running" : "stopped",
  };
  return resource("Engine", `${name}-e-0`, { longhornvolume: name, longhornnode: node }, { spec, status });
}

export interface NodeReport {
  name: string;
  zone: string;
  /** Why it is not Ready. */
  trouble?: string;
  /** Cordoned, while Longhorn heeds cordons. */
  isShunned: boolean;
  allowScheduling: boolean;
  managerState: string;
}

export function nodeResources(report: NodeReport): [string, object][] {
  const { name, zone, trouble, isShunned, allowScheduling, managerState } = report;
  const diskConditions = ["Ready", "Schedulable"].map((type) => condition(type, trouble && "NodeNotReady"));
  const disk = { path: "/var/lib/longhorn", diskType: "filesystem", allowScheduling: true, evictionRequested: false };
  const space = { storageMaximum: 500 * SIZE, storageAvailable: 400 * SIZE };
  const spec = { name, allowScheduling, evictionRequested: false, disks: { "default-disk": disk } };
  const status = {
    zone,
    conditions: [
      condition("Ready", trouble),
      condition("Schedulable", isShunned ? "KubernetesNodeCordoned" : undefined),
    ],
    diskStatus: { "default-disk": { diskUUID: diskId(name), conditions: diskConditions, ...space } },
  };
  const manager = { spec: { nodeID: name, type: "aio", dataEngine: "v1" }, status: { currentState: managerState } };
  return [
    resource("Node", name, { "longhorn.io/node": name }, { spec, status }),
    resource("InstanceManager", managerName(name), managerLabels(name), manager),
  ];
}
