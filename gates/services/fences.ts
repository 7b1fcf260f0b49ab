// Whether each workload that is to be fenced exists, and can be held at zero replicas without harm.
import { z } from "zod";
import { controllerOf, type ItemOf, kind, nameOf } from "../../cluster/kube/kinds";
import { suggestion } from "../../cluster/values";
import type { Finding, Gate } from "../gate";
import { drains } from "./drains";
import type { Fence } from "./policy";

const scalable = {
  spec: z.object({
    replicas: z.number().default(1),
    persistentVolumeClaimRetentionPolicy: z.object({ whenScaled: z.string().optional() }).optional(),
  }),
  status: z.object({ observedGeneration: z.number().default(0) }).prefault({}),
};
export const fencedKinds = {
  deployment: kind("apps/v1", "deployments", scalable),
  statefulset: kind("apps/v1", "statefulsets", scalable),
};
export type Workload = ItemOf<typeof fencedKinds.deployment>;
export type FenceTarget = Omit<Fence, "nodes">;

const autoscalers = kind("autoscaling/v2", "horizontalpodautoscalers", {
  spec: z.object({
    scaleTargetRef: z.object({ kind: z.string(), name: z.string() }),
    minReplicas: z.number().default(1),
  }),
});
type Autoscaler = ItemOf<typeof autoscalers>;

export const describeFence = ({ kind, namespace, name }: FenceTarget): string => `${kind} ${namespace}/${name}`;

export function fencesFor(fences: Fence[], node: string): Fence[] {
  return fences.filter(({ nodes }) => nodes.length === 0 || nodes.includes(node));
}

export function losesClaimsAtZero({ spec }: Workload): boolean {
  return spec.persistentVolumeClaimRetentionPolicy?.whenScaled === "Delete";
}

interface Facts {
  workloads: Record<Fence["kind"], Workload[]>;
  autoscalers: Autoscaler[];
  nodes: string[];
}

export const fencesGate: Gate<Facts> = {
  name: "fences",
  phases: ["pre"],

  async read(look, turn) {
    if (turn.policy.fences.length === 0 || !drains(turn.operation)) return undefined;
    const [deployment, statefulset, scalers] = await Promise.all([
      look.list(fencedKinds.deployment),
      look.list(fencedKinds.statefulset),
      look.list(autoscalers),
    ]);
    const nodes = look.cluster.members.map(({ name }) => name);
    return { workloads: { deployment, statefulset }, autoscalers: scalers, nodes };
  },

  judge(facts, turn) {
    return turn.policy.fences.flatMap((fence) => {
      const strangers = fence.nodes
        .filter((node) => !facts.nodes.includes(node))
        .map((node) => block(fence, `is for ${node}, which is not a node.${suggestion(node, facts.nodes)}`, CORRECT));
      const applies = turn.subjects.some(({ name }) => fencesFor([fence], name).length > 0);
      return [...strangers, ...(applies ? judgeFence(fence, facts) : [])];
    });
  },
};

const CORRECT = "Correct its entry in fences, or remove it.";

function block(fence: Fence, found: string, fix: string): Finding {
  return { verdict: "block", found: `the fence of ${describeFence(fence)} ${found}`, fix };
}

function judgeFence(fence: Fence, facts: Facts): Finding[] {
  const name = `${fence.namespace}/${fence.name}`;
  const workload = facts.workloads[fence.kind].find((candidate) => nameOf(candidate) === name);
  if (!workload) {
    const other = fence.kind === "deployment" ? "statefulset" : "deployment";
    const hint = facts.workloads[other].some((candidate) => nameOf(candidate) === name)
      ? ` There is a ${other} of that name: set kind.`
      : suggestion(name, facts.workloads[fence.kind].map(nameOf));
    return [block(fence, `names a workload that does not exist.${hint}`, CORRECT)];
  }
  if (losesClaimsAtZero(workload)) {
    const fix = "Set its persistentVolumeClaimRetentionPolicy.whenScaled to Retain, or do not fence it.";
    return [block(fence, "would delete its volume claims", fix)];
  }
  const waker = facts.autoscalers.find((autoscaler) => targets(autoscaler, fence) && scalesFromZero(autoscaler));
  if (waker) {
    const fix = "Pause that autoscaler for the roll, or do not fence the workload.";
    return [block(fence, `would be undone by autoscaler ${nameOf(waker)}, which scales up from zero`, fix)];
  }
  const { annotations } = workload.metadata;
  const manager = controllerOf(workload)?.kind ?? ("argocd.argoproj.io/tracking-id" in annotations && "Argo CD");
  if (!manager) return [];
  const found = `${describeFence(fence)} is managed by ${manager}; if that undoes the fence, the roll stops`;
  return [{ verdict: "warn", found }];
}

function targets({ metadata, spec: { scaleTargetRef } }: Autoscaler, { kind, namespace, name }: Fence): boolean {
  return metadata.namespace === namespace && scaleTargetRef.name === name && scaleTargetRef.kind.toLowerCase() === kind;
}

/** An ordinary autoscaler stands down while its target has no replicas. KEDA does not. */
function scalesFromZero(autoscaler: Autoscaler): boolean {
  return autoscaler.spec.minReplicas === 0 || controllerOf(autoscaler)?.kind === "ScaledObject";
}
