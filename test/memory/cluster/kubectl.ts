// Changes to the API's objects that the product, the operator and the controllers all make.
import { SECOND } from "../clock";
import type { Budget, Node, Pod } from "./store";
import type { World } from "./world";

const GRACE_MS = 30 * SECOND;

export type Party = "product" | "operator";

/** The API server notes which client set each field. Setting a field to the value that it has changes nothing. */
export function setCordon(world: World, node: Node, by: Party | undefined, annotations: object = {}): void {
  if (by && node.spec.unschedulable) return;
  world.machine(node.metadata.name).cordonedBy = by;
  const keys = Object.fromEntries(Object.keys(annotations).map((key) => [`f:${key}`, {}]));
  const fieldsV1 = { "f:metadata": { "f:annotations": keys }, "f:spec": { "f:unschedulable": {} } };
  node.metadata.managedFields = by ? [{ manager: by, fieldsV1 }] : [];
  node.spec.unschedulable = by ? true : undefined;
}

/** A pod that is bound to a node stays until its kubelet has stopped it. */
export function deletePod(world: World, pod: Pod): void {
  if (!pod.spec.nodeName) return world.store.remove("pods", pod);
  pod.metadata.deletionTimestamp ??= world.timestamp(GRACE_MS);
  world.store.save("pods", pod);
}

/** Each workload has a namespace of its own name. */
export function budgetOf(world: World, { metadata: { namespace } }: Pod): Budget | undefined {
  return world.store.get("poddisruptionbudgets", `${namespace}/${namespace}`);
}
