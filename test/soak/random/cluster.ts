// Draws a cluster: its nodes, its storage, and workloads with the traits that make a drain hard.
import { ON_WORKERS_ONLY } from "../../drive";
import type { Lab } from "../../lab";
import type { Manifest } from "../../lab/cluster/kube";
import { annotated, budget, deployment, nodes, pinnedTo, pod, preferring } from "../../lab/manifests";
import type { Dice } from "../dice";

const FINALIZER = "example.com/tidy";
const RELEASES = [
  { os: "talos", minor: "v1.13", first: 2 },
  { os: "talos", minor: "v1.13", first: 2 },
  { os: "talos", minor: "v1.12", first: 1 },
  { os: "flatcar", minor: "v4459.2", first: 0 },
];

export interface DrawnCluster {
  scenario: object;
  summary: string;
  os: string;
  storage: "none" | "longhorn" | "ceph";
  /** The release that is so many patches after the first. */
  release(patches: number): string;
  /** Outages without which Paceline is right to refuse. */
  hazards: { budgets: string[]; workloads: string[] };
  /** Deployments that an operator may scale without closing a budget. */
  scalable: string[];
}

export function drawCluster(dice: Dice): DrawnCluster {
  const { os, minor, first } = dice.pick(RELEASES);
  const release = (patches: number) => `${minor}.${first + patches}`;
  const named = (prefix: string, count: number) => Array.from({ length: count }, (_, i) => `${prefix}-${i + 1}`);
  const controlPlane = named("cp", dice.pick([1, 1, 1, 2, 3, 3, 3, 4, 5]));
  const isTainted = controlPlane.length < 3 || dice.oneIn(2);
  const workers = named("w", isTainted ? 2 + dice.draw(2) : dice.draw(2));
  const schedulable = [...(isTainted ? [] : controlPlane), ...workers];
  const storage = dice.pick(["none", "longhorn", schedulable.length >= 3 ? "ceph" : "longhorn"] as const);

  const drawn = { hazards: { budgets: [], workloads: [] }, scalable: [] };
  const workloads = named("app", 2 + dice.draw(3)).map((name) => drawWorkload(dice, name, schedulable, drawn));
  const extras = [
    deployment("writer", 1),
    { apiVersion: "scheduling.k8s.io/v1", kind: "PriorityClass", metadata: { name: "high" }, value: 1000 },
    ...(dice.oneIn(3) ? [quota("default", { pods: "100" })] : []),
    ...(dice.oneIn(3) && storage === "longhorn" ? [quota("kube-system", { persistentvolumeclaims: "9" })] : []),
  ];
  const scenario = {
    os,
    nodes: [
      ...nodes(release(0), ...controlPlane).map((node) => ({ ...node, ...(isTainted && ON_WORKERS_ONLY) })),
      ...nodes(release(0), ...workers),
      { ...nodes(release(0), "w-9")[0], absent: true },
    ],
    manifests: [...extras, ...workloads.flatMap(({ manifests }) => manifests)],
    timing: { boot: 200, install: dice.pick([200, 200, 1500]), rebuild: dice.pick([300, 1500]), staleReady: 2000 },
    ...(storage === "longhorn" && { longhorn: drawLonghorn(dice, schedulable) }),
    ...(storage === "ceph" && { ceph: { osds: Object.fromEntries(schedulable.slice(0, 3).map((name) => [name, 1])) } }),
  };
  const shape = `${controlPlane.length}+${workers.length} nodes`;
  const summary = [`${os} ${release(0)}`, shape, storage, ...workloads.map(({ traits }) => `[${traits}]`)].join(", ");
  return { scenario, summary, os, storage, release, ...drawn };
}

function drawWorkload(dice: Dice, name: string, hosts: string[], drawn: Pick<DrawnCluster, "hazards" | "scalable">) {
  const replicas = 1 + dice.draw(Math.min(3, hosts.length));
  const placement = dice.pick(["anywhere", "anywhere", "pinned", "preferring", "apart"]);
  const traits = [
    placement,
    ...dice.some(["priority", "slow-start", "slow-stop", "finalizer", "tolerant", "flapping"], dice.draw(3)),
  ];
  const has = (trait: string) => traits.includes(trait);
  // A budget over pods that crash is closed whoever asks.
  if (!has("flapping") && !dice.oneIn(3)) traits.push("budget");

  const apart = [{ topologyKey: "kubernetes.io/hostname", labelSelector: { matchLabels: { app: name } } }];
  const spec = {
    ...(has("pinned") && pinnedTo(dice.pick(hosts))),
    ...(has("preferring") && preferring(dice.pick(hosts))),
    ...(has("apart") && { affinity: { podAntiAffinity: { requiredDuringSchedulingIgnoredDuringExecution: apart } } }),
    ...(has("priority") && { priorityClassName: "high" }),
    ...(has("tolerant") && { tolerations: [{ operator: "Exists" }] }),
  };
  const workload = annotated(deployment(name, replicas, spec, has("flapping") ? "flap" : undefined), {
    ...(has("slow-start") && { "lab/start": "1s" }),
    ...(has("slow-stop") && { "lab/stop": "1s" }),
  });
  if (has("finalizer")) workload.spec.template.metadata.finalizers = [FINALIZER];
  const terms = replicas > 1 && dice.oneIn(2) ? { minAvailable: replicas - 1 } : { maxUnavailable: 1 };

  if (has("tolerant")) drawn.hazards.workloads.push(`default/${name}`);
  if (has("budget") && has("pinned") && replicas > 1) drawn.hazards.budgets.push(`default/${name}`);
  if (!has("apart") && !(has("budget") && (has("pinned") || "minAvailable" in terms))) drawn.scalable.push(name);
  return { traits: [replicas, ...traits], manifests: [workload, ...(has("budget") ? [budget(name, terms)] : [])] };
}

function drawLonghorn(dice: Dice, hosts: string[]): object {
  const volumes = ["db", "media"].slice(dice.draw(2)).map((name) => {
    return { name, replicas: dice.some(hosts, 2 + dice.draw(2)), attachedTo: dice.pick(hosts) };
  });
  const policy = dice.pick(["always-allow", "block-if-contains-last-replica"]);
  return { volumes, settings: { "node-drain-policy": policy, "replica-replenishment-wait-interval": "8" } };
}

function quota(namespace: string, hard: object): Manifest {
  return { apiVersion: "v1", kind: "ResourceQuota", metadata: { namespace, name: "room" }, spec: { hard } };
}

/** A pod that nothing would bring back. */
export const barePod = (name: string, node: string): Manifest => pod(name, pinnedTo(node));

/** Stands for the controller that owns the finalizer. */
export function releaseFinalizers({ context: { pods, life, kube } }: Lab): void {
  pods.on(({ metadata: { name, namespace, deletionTimestamp, finalizers } }) => {
    if (!deletionTimestamp || !finalizers?.includes(FINALIZER)) return;
    const path = `/api/v1/namespaces/${namespace}/pods/${name}`;
    life.after(500, () => kube.insist("PATCH", path, { metadata: { finalizers: null } }));
  });
}
