import { z } from "zod";
import type { KubeNode } from "../../cluster/kube/kinds";

/** Steers pods away from a node that a run has still to drain. Its key is our mark. */
export const OUR_TAINT = { key: "paceline.dev/pending-drain", effect: "PreferNoSchedule" };

/** A node has at most one taint for each key and effect. */
export function isOurTaint({ key, effect }: Record<string, unknown>): boolean {
  return key === OUR_TAINT.key && effect === OUR_TAINT.effect;
}

export function hasOurTaint(node: KubeNode): boolean {
  return node.spec.taints.some(isOurTaint);
}

export function untaintCommand(names: string[]): string {
  return `kubectl taint nodes ${names.join(" ")} ${OUR_TAINT.key}:${OUR_TAINT.effect}-`;
}

// eslint-disable-next-line no-restricted-syntax -- a schema for reading
const rawNode = z.looseObject({ spec: z.looseObject({ taints: z.array(z.looseObject({})) }) });

/** A Node's JSON as it would be without our taint. The API server leaves an empty list out. */
export function withoutOurTaint(json: Record<string, unknown>): Record<string, unknown> {
  const { taints = [], ...spec } = rawNode.safeParse(json).data?.spec ?? {};
  const others = taints.filter((taint) => !isOurTaint(taint));
  if (others.length === taints.length) return json;
  // eslint-disable-next-line no-restricted-syntax -- a copy for a check to read, which is never sent
  return { ...json, spec: others.length > 0 ? { ...spec, taints: others } : spec };
}
