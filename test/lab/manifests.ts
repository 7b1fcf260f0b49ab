// Short ways to write the objects that tests put in a scenario.
import type { Manifest } from "./cluster/kube";

/** `nodes("v1.13.7", "cp-1", "w-1")`. A name that starts with `cp` is a control-plane node. */
export function nodes(version: string, ...names: string[]): { name: string; role: string; version: string }[] {
  return names.map((name) => ({ name, role: name.startsWith("cp") ? "controlplane" : "worker", version }));
}

function template(name: string, spec: object, behaviour?: string) {
  const metadata = { labels: { app: name }, annotations: behaviour ? { "lab/behaviour": behaviour } : {} };
  return { metadata, spec: { containers: [{ name: "app", image: "app" }], ...spec } };
}

export function pod(name: string, spec: object = {}, behaviour?: string): Manifest {
  const content = template(name, spec, behaviour);
  return { apiVersion: "v1", kind: "Pod", metadata: { name, ...content.metadata }, spec: content.spec };
}

export function deployment(name: string, replicas: number, podSpec: object = {}, behaviour?: string): Manifest {
  const spec = { replicas, selector: { matchLabels: { app: name } }, template: template(name, podSpec, behaviour) };
  return { apiVersion: "apps/v1", kind: "Deployment", metadata: { name }, spec };
}

/** Adds to the annotations of a workload's pods, such as `lab/stop`. */
export function annotated(workload: Manifest, annotations: Record<string, string>): Manifest {
  const copy = structuredClone(workload) as Manifest & { spec: { template: { metadata: { annotations: object } } } };
  Object.assign(copy.spec.template.metadata.annotations, annotations);
  return copy;
}

/** Parts of a pod's spec. */
export const pinnedTo = (node: string) => ({ nodeSelector: { "kubernetes.io/hostname": node } });
/** The first node most. */
export function preferring(...names: string[]): object {
  const terms = names.map((node, index) => ({
    weight: Math.round(100 / (index + 1)),
    preference: { matchExpressions: [{ key: "kubernetes.io/hostname", operator: "In", values: [node] }] },
  }));
  return { affinity: { nodeAffinity: { preferredDuringSchedulingIgnoredDuringExecution: terms } } };
}

export function job(name: string): Manifest {
  return {
    apiVersion: "batch/v1",
    kind: "Job",
    metadata: { name },
    spec: { template: template(name, { restartPolicy: "Never" }) },
  };
}

/** For the pods of the same name. */
export function budget(name: string, terms: object): Manifest {
  return {
    apiVersion: "policy/v1",
    kind: "PodDisruptionBudget",
    metadata: { name },
    spec: { selector: { matchLabels: { app: name } }, ...terms },
  };
}

export const kured = {
  apiVersion: "apps/v1",
  kind: "DaemonSet",
  metadata: { namespace: "kube-system", name: "kured" },
  spec: {
    selector: { matchLabels: { name: "kured" } },
    template: {
      metadata: { labels: { name: "kured" } },
      spec: { containers: [{ name: "kured", image: "ghcr.io/kubereboot/kured:1.23.0" }] },
    },
  },
};
