// One workload with its controller, its quota and its disruption budget, in a namespace of its own.
import type { WorkloadSpec } from "../scenario";
import { deletePod } from "./kubectl";
import { type Budget, isReady, type Pod, type Scalable } from "./store";
import type { World } from "./world";

const PLURALS = { Deployment: "deployments", StatefulSet: "statefulsets", DaemonSet: "daemonsets" } as const;
const TOLERATIONS = { taints: [{ key: "dedicated", operator: "Exists" }], everything: [{ operator: "Exists" }] };
const TEMPLATE_HASH = "5d4f";

export class Workload {
  readonly name: string;
  readonly object: Scalable;
  readonly budget?: Budget;
  /** The size that its owner last gave it. */
  intendedReplicas: number;
  private readonly replicaSet: Scalable;
  private podsMade = 0;

  constructor(
    private readonly world: World,
    readonly spec: WorkloadSpec,
  ) {
    const { name, kind, replicas, budget } = spec;
    this.name = name;
    this.intendedReplicas = replicas;
    const metadata = () => ({ name, namespace: name, generation: 1 });
    const template = { metadata: { labels: { app: name } }, spec: { ...this.podSpec(), containers: [] } };
    const order = kind === "StatefulSet" && { podManagementPolicy: "Parallel" };
    this.object = { metadata: metadata(), spec: { replicas, template, ...order }, status: {} };
    this.replicaSet = { ...this.object, metadata: { ...metadata(), name: `${name}-${TEMPLATE_HASH}` } };
    if (!budget || kind === "Pod" || kind === "DaemonSet") return;
    const { evictsUnhealthy, ...limit } = budget;
    const unhealthyPodEvictionPolicy = evictsUnhealthy ? "AlwaysAllow" : undefined;
    this.budget = {
      metadata: metadata(),
      spec: { selector: { matchLabels: { app: name } }, ...limit, unhealthyPodEvictionPolicy },
      status: { observedGeneration: 0, currentHealthy: 0, desiredHealthy: 0, disruptionsAllowed: 0, expectedPods: 0 },
    };
  }

  get pods(): Pod[] {
    return this.world.store.list("pods").filter(({ metadata }) => metadata.namespace === this.name);
  }

  /** How many pods its budget wants up. */
  get mustServe(): number {
    const { minAvailable, maxUnavailable = Infinity } = this.budget?.spec ?? {};
    return minAvailable ?? Math.max(0, this.object.spec.replicas - maxUnavailable);
  }

  scale(replicas: number): void {
    this.intendedReplicas = this.object.spec.replicas = replicas;
    this.object.metadata.generation!++;
    this.saveObject();
  }

  reconcile(): void {
    const { kind } = this.spec;
    if (kind === "Deployment") this.keepReplicas();
    else if (kind === "StatefulSet") this.keepOrdinals();
    else if (kind === "DaemonSet") this.keepOnEachNode();
    else if (this.podsMade === 0) this.makePod(this.name);
    const desiredNumberScheduled = kind === "DaemonSet" ? this.world.machines.length : undefined;
    this.object.status = { observedGeneration: this.object.metadata.generation, desiredNumberScheduled };
    this.saveObject();
  }

  /** It knows only what the kubelets have reported. */
  updateBudget(): void {
    if (!this.budget) return;
    const currentHealthy = this.pods.filter((pod) => isReady(pod) && !pod.metadata.deletionTimestamp).length;
    const expectedPods = this.budget.spec.minAvailable === undefined ? this.object.spec.replicas : this.pods.length;
    const desiredHealthy = this.mustServe;
    const disruptionsAllowed = expectedPods > 0 ? Math.max(0, currentHealthy - desiredHealthy) : 0;
    this.budget.status = { observedGeneration: 1, currentHealthy, desiredHealthy, disruptionsAllowed, expectedPods };
    this.world.store.save("poddisruptionbudgets", this.budget);
  }

  private saveObject(): void {
    const { store } = this.world;
    if (this.spec.kind !== "Pod") store.save(PLURALS[this.spec.kind], this.object);
    if (this.spec.kind === "Deployment")
      store.save("replicasets", Object.assign(this.replicaSet, { spec: this.object.spec }));
  }

  private keepReplicas(): void {
    const live = this.pods.filter(({ metadata }) => !metadata.deletionTimestamp);
    const { replicas } = this.object.spec;
    const readyFirst = live.toSorted((a, b) => Number(isReady(b)) - Number(isReady(a)));
    for (const pod of readyFirst.slice(replicas)) deletePod(this.world, pod);
    for (let count = live.length; count < replicas; count++) this.makePod(`${this.name}-${this.podsMade}`);
  }

  /** A name is used again only once its pod has gone. */
  private keepOrdinals(): void {
    const { pods } = this;
    const names = Array.from({ length: this.object.spec.replicas }, (_, ordinal) => `${this.name}-${ordinal}`);
    for (const pod of pods) if (!names.includes(pod.metadata.name)) deletePod(this.world, pod);
    for (const name of names) if (!pods.some(({ metadata }) => metadata.name === name)) this.makePod(name);
  }

  private keepOnEachNode(): void {
    const { pods } = this;
    for (const { name } of this.world.machines)
      if (!pods.some(({ spec }) => spec.nodeName === name)) this.makePod(`${this.name}-${this.podsMade}`, name);
  }

  private podSpec(nodeName?: string): Pod["spec"] {
    const { requires } = this.spec;
    const tolerates = nodeName ? "everything" : this.spec.tolerates;
    const nodeSelector = requires && !nodeName ? { "kubernetes.io/hostname": requires } : undefined;
    return { nodeName, nodeSelector, tolerations: tolerates && TOLERATIONS[tolerates] };
  }

  private makePod(name: string, nodeName?: string): void {
    const { spec, pods } = this;
    // A pod that is being deleted still counts against the quota.
    if (spec.quota && !nodeName && pods.length >= this.object.spec.replicas) return;
    this.podsMade++;
    const owner =
      spec.kind === "Deployment"
        ? { kind: "ReplicaSet", name: `${this.name}-${TEMPLATE_HASH}` }
        : { kind: spec.kind, name: this.name };
    const flaps = spec.flaps && !pods.some(({ metadata }) => metadata.labels?.flaps && !metadata.deletionTimestamp);
    this.world.store.save("pods", {
      metadata: {
        name,
        namespace: this.name,
        labels: { app: this.name, "pod-template-hash": TEMPLATE_HASH, ...(flaps && { flaps: "yes" }) },
        ownerReferences: spec.kind === "Pod" ? [] : [{ apiVersion: "apps/v1", uid: "", controller: true, ...owner }],
        finalizers: spec.finalizerSeconds ? ["example.com/hold"] : undefined,
      },
      spec: { ...this.podSpec(nodeName), priority: spec.priority },
      status: { phase: "Pending" },
    });
  }
}
