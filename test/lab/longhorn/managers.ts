// Each node's instance manager: the pod in which its engines and replicas run, and the budget that guards it.
import { isReady, type Watched } from "../cluster/watch";
import type { LabContext, Pod } from "../context";
import { hasFinished } from "../node/containers";
import { managerState } from "./node-status";
import { API, API_VERSION, managerLabels, managerName, NAMESPACE, RELEASE } from "./resources";
import { isHealthy, type Volume } from "./volume";

const PODS = `/api/v1/namespaces/${NAMESPACE}/pods`;
const BUDGETS = `/apis/policy/v1/namespaces/${NAMESPACE}/poddisruptionbudgets`;

export class InstanceManagers {
  private readonly resources: Watched<{ status?: { currentState?: string } }>;
  private readonly inFlight = new Set<string>();
  private readonly everStarted = new Set<string>();

  constructor(
    private readonly lab: LabContext,
    private readonly onChange: () => void,
  ) {
    this.resources = lab.watch(`${API}/instancemanagers`);
    this.resources.on(onChange);
  }

  pod(node: string): Pod | undefined {
    return this.lab.pods.get(`${NAMESPACE}/${managerName(node)}`);
  }

  /** Its address, while it runs. */
  address(node: string): string | undefined {
    const sandbox = this.lab.containers.find(`${NAMESPACE}/${managerName(node)}`);
    return sandbox?.stage === "running" ? sandbox.address : undefined;
  }

  state(node: string, trouble: string | undefined): string {
    return managerState(this.pod(node), trouble, this.everStarted.has(node));
  }

  isCordoned(node: string): boolean {
    return this.lab.nodes.get(node)?.spec?.unschedulable ?? false;
  }

  /** Whether the volume has a healthy replica on another node, which a budget guards. */
  hasSafeReplica(volume: Volume, node: string): boolean {
    const isRunning = (other: string) =>
      this.resources.get(`${NAMESPACE}/${managerName(other)}`)?.status?.currentState === "running";
    const isProtected = (other: string) =>
      other !== node && !this.isCordoned(other) && isRunning(other) && this.hasBudget(other);
    return volume.replicas.some((replica) => isHealthy(replica) && isProtected(replica.node));
  }

  /** The volumes for whose sake a cordoned node's budget stays. */
  holders(node: string, volumes: Volume[], policy: string): Volume[] {
    return volumes.filter((volume) => {
      const here = volume.replicas.filter((replica) => replica.node === node);
      if (volume.node === node) return true;
      if (policy === "always-allow" || here.length === 0) return false;
      if (policy === "block-for-eviction") return true;
      const counted = here.filter(
        ({ healthyAt, failedAt, process }) =>
          (healthyAt || failedAt) && (process || policy !== "allow-if-replica-is-stopped"),
      );
      return counted.length > 0 && !this.hasSafeReplica(volume, node);
    });
  }

  reconcile(node: string, volumes: Volume[], policy: string): void {
    const name = managerName(node);
    const pod = this.pod(node);
    const owner = this.resources.get(`${NAMESPACE}/${name}`);
    const isCordoned = this.isCordoned(node);
    if (pod) this.everStarted.add(node);
    if (!owner || !this.lab.host(node).up) return;

    if (pod && hasFinished(pod)) this.send("DELETE", `${PODS}/${name}`, { preconditions: { uid: pod.metadata.uid } });
    // Longhorn starts none on a cordoned node. One that the scenario cordons had its own before that.
    else if (!pod && isReady(this.lab.nodes.get(node)) && !(isCordoned && this.everStarted.has(node)))
      this.send("POST", PODS, managerPod(node, owner.metadata.uid));
    if (!this.address(node)) return;
    const spec = { minAvailable: 1, selector: { matchLabels: managerLabels(node) } };
    if (!isCordoned && !this.hasBudget(node)) this.send("POST", BUDGETS, { metadata: { name }, spec });
    else if (isCordoned && this.hasBudget(node) && this.holders(node, volumes, policy).length === 0)
      this.liftBudget(node);
  }

  /** Removes what a node that left the cluster had. */
  retire(node: string): void {
    this.liftBudget(node);
    if (this.pod(node)) this.send("DELETE", `${PODS}/${managerName(node)}`, { gracePeriodSeconds: 0 });
  }

  private liftBudget(node: string): void {
    const budget = this.lab.budgets.get(`${NAMESPACE}/${managerName(node)}`);
    if (!budget) return;
    this.lab.referee.liftedBudgets.add(budget.metadata.uid);
    this.send("DELETE", `${BUDGETS}/${managerName(node)}`);
  }

  private hasBudget(node: string): boolean {
    return this.lab.budgets.get(`${NAMESPACE}/${managerName(node)}`) !== undefined;
  }

  private send(method: string, path: string, body?: object): void {
    const key = JSON.stringify([method, path, body]);
    if (this.inFlight.has(key)) return;
    this.inFlight.add(key);
    void this.lab.life.background(async () => {
      await this.lab.kube.insist(method, path, body);
      // The watch needs a moment to show the result.
      await this.lab.life.sleep(50);
      this.inFlight.delete(key);
      this.onChange();
    });
  }
}

function managerPod(node: string, uid: string): object {
  const name = managerName(node);
  const owner = { apiVersion: API_VERSION, kind: "InstanceManager", name, uid, controller: true };
  return {
    metadata: { name, labels: managerLabels(node), ownerReferences: [owner] },
    spec: {
      nodeName: node,
      restartPolicy: "Never",
      priorityClassName: "longhorn-critical",
      containers: [{ name: "instance-manager", image: `longhornio/longhorn-instance-manager:${RELEASE}` }],
    },
  };
}
