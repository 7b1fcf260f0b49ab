// Whether the credentials can carry the run through, so that a refusal shows in the preview and not halfway.
import pLimit from "p-limit";
import { isAllowed } from "../../cluster/kube/reviews";
import { groupBy } from "../../cluster/util/collections";
import type { Gate } from "../framework/gate";
import { EVERYTHING, type Permission } from "../framework/permissions";
import type { GateResult } from "../framework/verdicts";

const REVIEWS_AT_ONCE = 16;

export const accessGate: Gate<{ context: string; denied: Permission[] }> = {
  name: "access",
  phases: ["pre"],

  async read({ cluster: { kube } }, { needs }) {
    if (!needs) return undefined;
    if (await isAllowed(kube, EVERYTHING)) return { context: kube.context, denied: [] };
    const limit = pLimit(REVIEWS_AT_ONCE);
    const allowed = await Promise.all(needs.map((need) => limit(() => isAllowed(kube, need))));
    return { context: kube.context, denied: needs.filter((_, index) => !allowed[index]) };
  },

  judge({ context, denied }) {
    if (denied.length === 0) return [];
    const lines = [...groupBy(denied, describeObject)].map(
      ([object, same]) => `\n    ${[...new Set(same.map(({ verb }) => verb))].join(", ")} ${object}`,
    );
    const found = `Kubernetes context "${context}" lacks permissions that this run needs:${lines.join("")}`;
    const fix = "Grant them in a role, or choose another context. paceline:footprint declares an account for rolls.";
    return [{ verdict: "block", found, fix }];
  },
};

function describeObject({ group, resource, name, namespace }: Permission): string {
  return `${resource}${group ? `.${group}` : ""}${name ? ` "${name}"` : ""}${namespace ? ` in ${namespace}` : ""}`;
}

/** Every gate that was refused says so too. While this gate blocks, its one list stands for them all. */
export function withoutRepeatedRefusals(results: GateResult[]): GateResult[] {
  if (!results.some(({ gate, verdict }) => gate === accessGate.name && verdict === "block")) return results;
  return results.map((result) => ({
    ...result,
    findings: result.findings.filter(({ forbidden }) => result.gate === accessGate.name || !forbidden),
  }));
}
