import { isLinstorController } from "../../cluster/addons/linstor";
import {
  claimsOf,
  controllerOf,
  isFinished,
  type KubeNode,
  nameOf,
  type Pod,
  type PodDisruptionBudget,
  pods,
} from "../../cluster/kube/kinds";
import { labelIndex, selects } from "../../cluster/kube/selectors";
import type { Subset } from "../framework/cluster-view";
import type { Policy } from "../framework/config";
import { workloadName } from "./workloads";

export function podsOn(node: string): Subset<Pod> {
  return { of: pods, selector: { fieldSelector: `spec.nodeName=${node}` }, has: ({ spec }) => spec.nodeName === node };
}

/** Whether a drain removes this pod. Mirror pods and DaemonSet pods belong to their node, and stay. */
export function isEvictable(pod: Pod): boolean {
  if ("kubernetes.io/config.mirror" in pod.metadata.annotations) return false;
  return isFinished(pod) || controllerOf(pod)?.kind !== "DaemonSet";
}

/** Longhorn guards these with a PDB that it lifts only when no volume would lose its last replica. */
export function isInstanceManager({ metadata: { name, labels } }: Pod): boolean {
  return labels["longhorn.io/component"] === "instance-manager" || name.startsWith("instance-manager-");
}

/** Storage goes last whatever its priority: its PDB is not lifted while a volume is in use. */
export function servesStorage(pod: Pod): boolean {
  return (
    isInstanceManager(pod) ||
    isLinstorController(pod) ||
    /^rook-ceph-(osd|mon|mds)$/.test(pod.metadata.labels.app ?? "")
  );
}

/**
 * Nothing marks a driver's pods, but every one has "csi" in its own name, or in a sidecar's name or image. One that
 * uses a volume is taken for a workload, since that volume must detach too.
 */
export function isCsiDriver(pod: Pod): boolean {
  const names = [controllerOf(pod)?.name ?? "", ...pod.spec.containers.flatMap(({ name, image }) => [name, image])];
  return names.some((name) => /(^|[^a-z])(ceph)?csi/.test(name)) && claimsOf(pod).length === 0;
}

export function hasOnlyDeclaredPdbs(pod: Pod, pdbs: PodDisruptionBudget[], { outages }: Policy): boolean {
  const covering = pdbsOf(pod, pdbs).map(nameOf);
  return covering.length > 0 && covering.every((pdb) => outages.budgets.includes(pdb));
}

/** Whether a pod that is on the node after its drain is no reason to keep the node up. */
export function mayGoDownWithNode(pod: Pod, pdbs: PodDisruptionBudget[], policy: Policy): boolean {
  // Like a DaemonSet's, it serves only its own node, where Longhorn makes it again whether or not that is cordoned.
  if (pod.metadata.labels["longhorn.io/component"] === "backing-image-manager") return true;
  const { pods, workloads } = policy.outages;
  return (
    pods.includes(nameOf(pod)) || workloads.includes(workloadName(pod) ?? "") || hasOnlyDeclaredPdbs(pod, pdbs, policy)
  );
}

/** The PDBs that select one pod. */
export function pdbsOf(pod: Pod, pdbs: PodDisruptionBudget[]): PodDisruptionBudget[] {
  return pdbs.filter(
    ({ metadata, spec: { selector } }) =>
      metadata.namespace === pod.metadata.namespace && selector && selects(selector, pod.metadata.labels),
  );
}

/** The pods that each PDB selects. */
export function podsByPdb<Item extends Pod>(
  pdbs: PodDisruptionBudget[],
  pods: Item[],
): Map<PodDisruptionBudget, Item[]> {
  const find = labelIndex(pods);
  return new Map(
    pdbs.map((pdb) => [pdb, pdb.spec.selector ? find(pdb.metadata.namespace ?? "", pdb.spec.selector) : []]),
  );
}

export interface Workloads {
  nodes: KubeNode[];
  pods: Pod[];
  pdbs: PodDisruptionBudget[];
}
