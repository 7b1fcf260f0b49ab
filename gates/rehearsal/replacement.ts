// The pod that a controller would make in place of one that is evicted.
import { controllerOf, nameOf, type Pod } from "../../cluster/kube/kinds";
import type { DetailedStatefulSet, PodTemplate, ReplicaSet } from "../../cluster/kube/pod-specs";

const REVISION = "controller-revision-hash";
/** Admission and the scheduler fill these in, and some are refused on a new pod. */
const FILLED_IN = ["nodeName", "priority", "preemptionPolicy", "overhead", "ephemeralContainers"];

export interface Replacement {
  manifest: { metadata: { namespace?: string } & Record<string, unknown>; spec: PodTemplate["spec"] };
  /** The service account of the controller that makes it. Absent for a copy of the running pod. */
  controller?: string;
  /** The template has changed since the pod was made. */
  isNewer?: boolean;
}

/** By `namespace/name`. */
export interface Controllers {
  replicaSets: Map<string, ReplicaSet>;
  statefulSets: Map<string, DetailedStatefulSet>;
}

export function byName<Item extends ReplicaSet | DetailedStatefulSet>(items: Item[]): Map<string, Item> {
  return new Map(items.map((item) => [nameOf(item), item]));
}

export const ordinalOf = ({ metadata }: Pod): number => Number(metadata.name.replace(/.*-/, ""));

/** The same for all pods that were made from one template. */
export function templateOf(pod: Pod): string {
  const { namespace, name, labels } = pod.metadata;
  return [namespace, controllerOf(pod)?.uid ?? name, labels[REVISION]].join(" ");
}

/** Undefined where the controller keeps no template that says. */
export function fromTemplate(pod: Pod, { replicaSets, statefulSets }: Controllers): Replacement | undefined {
  const owner = controllerOf(pod);
  if (owner?.apiVersion !== "apps/v1") return undefined;
  const key = `${pod.metadata.namespace}/${owner.name}`;
  if (owner.kind === "StatefulSet") return ofStatefulSet(pod, statefulSets.get(key));
  const template = owner.kind === "ReplicaSet" ? replicaSets.get(key)?.spec.template : undefined;
  return template && { manifest: manifestOf(pod, template), controller: "replicaset-controller" };
}

function ofStatefulSet(pod: Pod, set: DetailedStatefulSet | undefined): Replacement | undefined {
  if (!set) return undefined;
  const { name, labels } = pod.metadata;
  const { template, serviceName, volumeClaimTemplates = [], updateStrategy } = set.spec;
  const ordinal = ordinalOf(pod);
  const revision = set.status.updateRevision ?? labels[REVISION] ?? "";
  const isNewer = revision !== (labels[REVISION] ?? "");
  // Below the partition a pod is made again from its old revision.
  const partition = set.spec.ordinals.start + (updateStrategy?.rollingUpdate?.partition ?? 0);
  if (isNewer && ordinal < partition) return undefined;

  const claims = volumeClaimTemplates.map(({ metadata }) => ({
    name: metadata.name,
    persistentVolumeClaim: { claimName: `${metadata.name}-${name}` },
  }));
  const others = (template.spec.volumes ?? []).filter((volume) => !claims.some((claim) => claim.name === volume.name));
  const identity = {
    "statefulset.kubernetes.io/pod-name": name,
    "apps.kubernetes.io/pod-index": String(ordinal),
    [REVISION]: revision,
  };
  const { metadata, spec } = manifestOf(pod, template);
  const manifest = {
    metadata: { ...metadata, name, labels: { ...template.metadata.labels, ...identity } },
    spec: { ...spec, hostname: name, subdomain: serviceName, volumes: [...claims, ...others] },
  };
  return { manifest, controller: "statefulset-controller", isNewer };
}

/** For an operator's pods, a Job's and a DaemonSet's. */
export function copyOf(pod: Pod, { metadata, spec }: PodTemplate): Replacement {
  const own = Object.fromEntries(Object.entries(spec).filter(([key]) => !FILLED_IN.includes(key)));
  const manifest = manifestOf(pod, { metadata: { ...metadata, finalizers: undefined }, spec: own });
  return { manifest: { ...manifest, metadata: { ...manifest.metadata, name: pod.metadata.name } } };
}

function manifestOf(pod: Pod, { metadata, spec }: PodTemplate): Replacement["manifest"] {
  const owner = controllerOf(pod);
  const { namespace } = pod.metadata;
  return { metadata: { ...metadata, namespace, generateName: `${owner?.name}-`, ownerReferences: [owner] }, spec };
}
