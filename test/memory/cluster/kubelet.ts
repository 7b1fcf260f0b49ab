// One node's kubelet: the containers that really run, and what it reports of them when it can.
import { SECOND } from "../clock";
import type { Machine } from "./machine";
import { keyOf, type Node, type Pod, readiness } from "./store";

const FLAP = { upMs: 20 * SECOND, downMs: 10 * SECOND };

export interface Container {
  pod: Pod;
  state: "starting" | "serving" | "crashed" | "stopping" | "stopped" | "released";
  restartCount: number;
  lastRun?: { startedAt: string; finishedAt: string };
}

export class Kubelet {
  readonly node: Node;
  readonly containers = new Map<Pod, Container>();
  /** When it stopped reporting. */
  silentSince?: number;

  constructor(private readonly machine: Machine) {
    const { name, address, isControlPlane, world } = machine;
    const role: Record<string, string> = isControlPlane ? { "node-role.kubernetes.io/control-plane": "" } : {};
    this.node = {
      metadata: { name, labels: { "kubernetes.io/hostname": name, ...role } },
      spec: { taints: world.spec.tainted?.includes(name) ? [{ key: "dedicated", effect: "NoSchedule" }] : [] },
      status: { conditions: [], addresses: [{ type: "InternalIP", address }], nodeInfo: {} },
    };
  }

  get isReady(): boolean {
    return this.silentSince === undefined && this.machine.flaw !== "never Ready";
  }

  start(): void {
    this.silentSince = undefined;
  }

  stop(): void {
    this.silentSince ??= this.machine.world.clock.now;
    this.containers.clear();
  }

  sync(pods: Pod[]): void {
    if (this.silentSince !== undefined) return;
    const { machine, node } = this;
    const { store } = machine.world;
    node.status.conditions = readiness(this.isReady ? "True" : "False");
    const osImage = `Talos (${machine.running.version})`;
    node.status.nodeInfo = { bootID: machine.bootId, osImage, kubeletVersion: "v1.35.2" };
    store.save("nodes", node);

    for (const pod of this.containers.keys()) if (!pods.includes(pod)) this.containers.delete(pod);
    for (const pod of pods) {
      const container = this.containers.get(pod) ?? this.admit(pod);
      if (pod.metadata.deletionTimestamp) this.terminate(container);
      if (container.state === "released") store.remove("pods", pod);
      else this.report(container);
    }
  }

  private specOf({ metadata }: Pod) {
    return this.machine.world.workloads.find(({ name }) => name === metadata.namespace)?.spec;
  }

  private admit(pod: Pod): Container {
    const container: Container = { pod, state: "starting", restartCount: 0 };
    this.containers.set(pod, container);
    const needsVolume = pod.spec.volumes?.some(({ persistentVolumeClaim }) => persistentVolumeClaim);
    if (pod.metadata.deletionTimestamp) container.state = "crashed";
    else if (this.isReady && !(needsVolume && this.machine.flaw === "cannot attach"))
      this.move(container, "starting", (this.specOf(pod)?.startSeconds ?? 1) * SECOND, () => this.serve(container));
    return container;
  }

  private serve(container: Container): void {
    const { world } = this.machine;
    container.state = "serving";
    if (!container.pod.metadata.labels?.flaps) return;
    const startedAt = world.timestamp();
    this.move(container, "serving", FLAP.upMs, () => {
      container.lastRun = { startedAt, finishedAt: world.timestamp() };
      container.restartCount++;
      this.move(container, "crashed", FLAP.downMs, () => this.serve(container));
    });
  }

  private terminate(container: Container): void {
    if (!["starting", "serving", "crashed"].includes(container.state)) return;
    const { stopSeconds = 0.5, finalizerSeconds = 0 } = this.specOf(container.pod) ?? {};
    this.move(container, "stopping", container.state === "serving" ? stopSeconds * SECOND : 0, () => {
      this.machine.world.note(`${keyOf(container.pod.metadata)} has stopped on ${this.machine.name}`);
      this.move(container, "stopped", finalizerSeconds * SECOND, () => (container.state = "released"));
    });
    this.machine.world.changed();
  }

  /** Puts the container in a state, and acts if nothing has moved it on by the time given. */
  private move(container: Container, state: Container["state"], milliseconds: number, then: () => void): void {
    container.state = state;
    this.machine.later(milliseconds, () => container.state === state && then());
  }

  private report({ pod, state, restartCount, lastRun }: Container): void {
    const waiting = state === "crashed" ? { reason: "CrashLoopBackOff" } : undefined;
    pod.status = {
      phase: state === "starting" ? pod.status.phase : "Running",
      conditions: readiness(state === "serving" ? "True" : "False"),
      containerStatuses: [{ restartCount, lastState: { terminated: lastRun }, state: { waiting } }],
    };
    this.machine.world.store.save("pods", pod);
  }
}
