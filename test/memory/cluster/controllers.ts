// The controller manager, the scheduler and a CSI provisioner, as one pass over the API's objects.
import { SECOND } from "../clock";
import type { WorkloadSpec } from "../scenario";
import { deletePod } from "./kubectl";
import type { Machine } from "./machine";
import { isReady, keyOf, type Node, type Pod, readiness, type Taint } from "./store";
import type { World } from "./world";

const NODE_GRACE_MS = 50 * SECOND;
const TOLERATED_MS = 300 * SECOND;
const CORDON = "node.kubernetes.io/unschedulable";
const NOT_READY = "node.kubernetes.io/not-ready";

export function runControllers(world: World): void {
  const { store } = world;
  for (const workload of world.workloads) workload.reconcile();
  for (const machine of world.machines) {
    const pods = store.list("pods").filter(({ spec }) => spec.nodeName === machine.name);
    machine.kubelet.sync(pods);
    watchOver(machine, pods);
  }
  for (const { spec, pods } of world.workloads)
    for (const pod of pods) if (!pod.spec.nodeName) schedule(world, pod, spec);
  for (const workload of world.workloads) workload.updateBudget();
  provision(world);
}

const awaited = new WeakMap<Machine, number>();

/** A node that has fallen silent goes on being called Ready for a while, and so do its pods. */
function watchOver(machine: Machine, pods: Pod[]): void {
  const { world, kubelet } = machine;
  const { node, silentSince } = kubelet;
  const silence = world.clock.now - (silentSince ?? world.clock.now);
  if (silentSince !== undefined && awaited.get(machine) !== silentSince) {
    awaited.set(machine, silentSince);
    for (const limit of [NODE_GRACE_MS, NODE_GRACE_MS + TOLERATED_MS])
      world.clock.after(limit - silence, () => kubelet.silentSince === silentSince && world.changed());
  }
  if (silence >= NODE_GRACE_MS) {
    node.status.conditions = readiness("Unknown");
    for (const pod of pods) {
      pod.status.conditions = readiness("False");
      world.store.save("pods", pod);
      if (silence >= NODE_GRACE_MS + TOLERATED_MS && !tolerates(pod, NOT_READY)) deletePod(world, pod);
    }
  }
  const taint = (key: string, applies?: boolean): Taint[] => (applies ? [{ key, effect: "NoSchedule" }] : []);
  node.spec.taints = [
    ...(node.spec.taints ?? []).filter(({ key }) => key !== CORDON && key !== NOT_READY),
    ...taint(CORDON, node.spec.unschedulable),
    ...taint(NOT_READY, !isReady(node)),
  ];
  world.store.save("nodes", node);
}

function tolerates({ spec }: Pod, taint: string): boolean {
  return spec.tolerations?.some(({ key = taint }) => key === taint) ?? false;
}

function schedule(world: World, pod: Pod, { prefers, requires, onePerNode }: WorkloadSpec): void {
  const all = world.store.list("pods");
  const on = ({ metadata }: Node): Pod[] => all.filter(({ spec }) => spec.nodeName === metadata.name);
  const untolerated = ({ spec }: Node): Taint[] => (spec.taints ?? []).filter(({ key }) => !tolerates(pod, key));
  const fits = (node: Node): boolean =>
    (requires ?? node.metadata.name) === node.metadata.name &&
    untolerated(node).every(({ effect }) => effect === "PreferNoSchedule") &&
    !(onePerNode && on(node).some(({ metadata }) => metadata.namespace === pod.metadata.namespace));
  const cost = (node: Node): number => (node.metadata.name === prefers ? -1 : on(node).length);
  const [best] = world.store
    .list("nodes")
    .filter(fits)
    .reverse()
    // The scheduler gives a taint more weight than an affinity, or than a node's load.
    .sort((a, b) => untolerated(a).length - untolerated(b).length || cost(a) - cost(b));
  if (!best) return;
  pod.spec.nodeName = best.metadata.name;
  world.note(`${keyOf(pod.metadata)} is bound to ${pod.spec.nodeName}`);
  world.store.save("pods", pod);
}

function provision({ store }: World): void {
  for (const claim of store.list("persistentvolumeclaims").filter(({ spec }) => !spec.volumeName)) {
    const { name, namespace, uid } = claim.metadata;
    claim.spec.volumeName = `pvc-${uid}`;
    store.save("persistentvolumes", { metadata: { name: `pvc-${uid}` }, spec: { claimRef: { name, namespace } } });
    store.save("persistentvolumeclaims", claim);
  }
  for (const volume of store.list("persistentvolumes"))
    if (!store.get("persistentvolumeclaims", keyOf(volume.spec.claimRef))) store.remove("persistentvolumes", volume);
}
