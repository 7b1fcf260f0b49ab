// The pods of every simulated kubelet. Each starts, runs and stops in a little time, and says so in its status.
import { EventEmitter } from "node:events";
import type { V1PersistentVolumeClaim } from "@kubernetes/client-node";
import { duration } from "../../../cluster/util/schemas";
import { keyOf, timestamp } from "../cluster/kube";
import type { LabContext, Pod } from "../context";
import type { Lifetime } from "../lifetime";
import { type RunnablePod, runPodCommand } from "../pod-command";
import { type ContainerState, exited, podStatus } from "./pod-status";

export interface ExecResult {
  exitCode: number;
  stdout?: string;
  stderr?: string;
}

/** What runs inside some pods. The first server that matches a pod, and has the method, answers for it. */
export interface PodServer {
  matches(pod: Pod): boolean;
  /** `input` resolves when the client closes its standard input. */
  exec?(pod: Pod, command: string[], input: Promise<string>): ExecResult | Promise<ExecResult>;
  /** Where a forwarded port leads: a server of the add-on's, on loopback. */
  port?(pod: Pod, port: number): { host: string; port: number } | undefined;
  /** The readiness probe. Call `recheck` when its answer changes. */
  isReady?(pod: Pod): boolean;
  /** Holds a pod in ContainerCreating. Call `recheck` when its answer changes. Every server that matches is asked. */
  canStart?(pod: Pod): boolean;
}

export interface Sandbox {
  pod: Pod;
  readonly node: string;
  /** New with each start, as a pod's address is. */
  readonly address: string;
  stage: "creating" | "blocked" | "running" | "ended";
  logs: string;
}

interface Entry extends Sandbox {
  readonly life: Lifetime;
  state: ContainerState;
  lastState?: ContainerState;
  restarts: number;
  isReady: boolean;
  isStopping: boolean;
  writes: Promise<unknown>;
  wake?: () => void;
}

export const claimsOf = ({ metadata, spec }: Pod): string[] =>
  (spec?.volumes ?? []).flatMap(({ persistentVolumeClaim: claim }) =>
    claim ? [`${metadata.namespace}/${claim.claimName}`] : [],
  );

export const hasFinished = ({ status }: Pod): boolean => status?.phase === "Succeeded" || status?.phase === "Failed";

const FLAP_TIME = 1500;
const CONFIG_RETRY = 500;

const pathOf = ({ metadata }: Pod) => `/api/v1/namespaces/${metadata.namespace}/pods/${metadata.name}`;

/** Emits `start` when a pod's containers begin to run, and `stop` when they end, also by a loss of power. */
export class Containers extends EventEmitter<{ start: [Sandbox]; stop: [Sandbox] }> {
  private readonly entries = new Map<string, Entry>();
  private readonly kubelets = new Map<string, Lifetime>();
  private readonly servers: PodServer[] = [];
  private addresses = 0;

  constructor(private readonly lab: LabContext) {
    super();
  }

  start(): void {
    const claims = this.lab.watch<V1PersistentVolumeClaim>("/api/v1/persistentvolumeclaims");
    this.serve({
      matches: () => true,
      canStart: (pod) => claimsOf(pod).every((key) => claims.get(key)?.status?.phase === "Bound"),
    });
    claims.on(this.lab.life.reconciler(() => this.recheck()));
    this.lab.pods.on((pod, isDeleted) => this.see(pod, isDeleted));
  }

  serve(server: PodServer): void {
    this.servers.push(server);
  }

  serverOf(pod: Pod, method: keyof PodServer): PodServer | undefined {
    return this.servers.find((server) => server[method] && server.matches(pod));
  }

  /** Asks `canStart` and `isReady` again. */
  recheck(): void {
    for (const entry of this.entries.values()) {
      if (entry.stage === "blocked") entry.wake?.();
      else if (entry.isReady !== this.probe(entry)) void entry.life.background(() => this.publish(entry, entry.state));
    }
  }

  /** The pod with this `namespace/name`, if a live kubelet has it. */
  find(key: string): Sandbox | undefined {
    return this.entries.get(this.lab.pods.get(key)?.metadata.uid ?? "");
  }

  isRunning(pod: Pod): boolean {
    return this.entries.get(pod.metadata.uid)?.stage === "running";
  }

  runningOn(node: string): Sandbox[] {
    return [...this.entries.values()].filter((entry) => entry.node === node && entry.stage === "running");
  }

  /** The pods that could answer a request now, whatever their status still says. */
  serving(): Pod[] {
    const isServing = ({ stage, isReady, isStopping }: Entry) => stage === "running" && isReady && !isStopping;
    return [...this.entries.values()].filter(isServing).map(({ pod }) => pod);
  }

  get isBusy(): boolean {
    return [...this.entries.values()].some(({ stage }) => stage === "creating");
  }

  /** A node's kubelet has started, and runs its pods until `life` ends. */
  resume(node: string, life: Lifetime): void {
    this.kubelets.set(node, life);
    for (const pod of this.lab.pods.all()) if (pod.spec?.nodeName === node) this.see(pod, false);
  }

  private see(pod: Pod, isDeleted: boolean): void {
    const known = this.entries.get(pod.metadata.uid);
    if (isDeleted) return known?.life.end();
    const kubelet = this.kubelets.get(pod.spec?.nodeName ?? "");
    if (!kubelet || kubelet.ended) return;
    const entry = known ?? this.admit(pod, kubelet.child());
    entry.pod = pod;
    if (pod.metadata.deletionTimestamp) void kubelet.background(() => this.terminate(entry, kubelet));
    else if (hasFinished(pod)) this.end(entry);
    else if (!known) void entry.life.background(() => this.run(entry));
  }

  private admit(pod: Pod, life: Lifetime): Entry {
    const serial = this.addresses++;
    const [before] = pod.status?.containerStatuses ?? [];
    const entry: Entry = {
      pod,
      life,
      node: pod.spec!.nodeName!,
      // On loopback, so that nothing which follows a pod's address can leave this computer.
      address: `127.1.${Math.floor(serial / 250) % 250}.${(serial % 250) + 1}`,
      stage: "creating",
      logs: "",
      state: { waiting: { reason: "ContainerCreating" } },
      restarts: (before?.restartCount ?? 0) + (before?.state?.running ? 1 : 0),
      isReady: false,
      isStopping: false,
      writes: Promise.resolve(),
    };
    this.entries.set(pod.metadata.uid, entry);
    life.signal.addEventListener("abort", () => {
      this.entries.delete(pod.metadata.uid);
      this.end(entry);
    });
    return entry;
  }

  private async run(entry: Entry): Promise<void> {
    const { life, pod } = entry;
    const { timing, scenario } = this.lab;
    const behaviour = behaviourOf(pod);
    if (entry.restarts > 0 && pod.spec!.restartPolicy === "Never") return this.exit(entry, 255);
    if (entry.restarts > 0 || !this.canStart(pod)) await this.publish(entry, entry.state);
    while (!this.canStart(entry.pod)) {
      entry.stage = "blocked";
      await new Promise<void>((resolve) => (entry.wake = resolve));
    }
    if (entry.isStopping) return;
    entry.stage = "creating";
    await life.sleep(timeFor(pod, "start") ?? timing.podStart);
    while (!entry.isStopping && (await this.isMisconfigured(entry))) await life.sleep(CONFIG_RETRY);
    if (entry.isStopping) return;

    const missing = pod.spec!.containers.find(
      ({ image }) => behaviour === "pull-fails" || scenario.missingImages.includes(image!),
    );
    if (missing) {
      entry.stage = "ended";
      return this.publish(entry, {
        waiting: { reason: "ImagePullBackOff", message: `Back-off pulling image "${missing.image}"` },
      });
    }
    entry.stage = "running";
    this.lab.referee.note("pod-start", keyOf(pod), entry.node);
    this.emit("start", entry);
    if (behaviour === "crash-loop" || behaviour === "fail") return this.exit(entry, 1);
    if (behaviour === "complete") return this.exit(entry, 0);
    if (behaviour === "flap") return this.flap(entry);
    await this.publish(entry, { running: { startedAt: timestamp() } });
    if (behaviour !== "execute") return;
    const { exitCode, log } = await runPodCommand(this.lab.host(entry.node).disk, pod as RunnablePod);
    entry.logs = log;
    const quotesLog = exitCode !== 0 && pod.spec!.containers[0]!.terminationMessagePolicy === "FallbackToLogsOnError";
    await this.exit(entry, exitCode, quotesLog ? log.slice(-2048) : undefined);
  }

  /** Of a pod's references, only `envFrom` is looked up. */
  private async isMisconfigured(entry: Entry): Promise<boolean> {
    const { metadata, spec } = entry.pod;
    for (const { configMapRef, secretRef } of spec!.containers.flatMap(({ envFrom = [] }) => envFrom)) {
      const [kind, { name, optional }] = secretRef ? ["secret", secretRef] : ["configmap", configMapRef!];
      const path = `/api/v1/namespaces/${metadata.namespace}/${kind}s/${name}`;
      if (optional || (await this.lab.kube.insist("GET", path, undefined, { life: entry.life })).status !== 404)
        continue;
      entry.stage = "blocked";
      await this.publish(entry, {
        waiting: { reason: "CreateContainerConfigError", message: `${kind} "${name}" not found` },
      });
      return true;
    }
    return false;
  }

  /** A crash loop as it really looks: Ready for a while after each restart. */
  private async flap(entry: Entry): Promise<void> {
    const crash = (startedAt: string) => {
      entry.lastState = { terminated: { exitCode: 1, reason: "Error", startedAt, finishedAt: timestamp() } };
    };
    entry.restarts += 5;
    crash(timestamp());
    while (!entry.isStopping) {
      const startedAt = timestamp();
      await this.publish(entry, { running: { startedAt } });
      await entry.life.sleep(FLAP_TIME);
      if (entry.isStopping) return;
      crash(startedAt);
      await this.exit(entry, 1);
      await entry.life.sleep(FLAP_TIME);
    }
  }

  private exit(entry: Entry, exitCode: number, message?: string): Promise<void> {
    const policy = entry.pod.spec!.restartPolicy;
    if (policy === "Never" || (policy === "OnFailure" && exitCode === 0)) {
      this.end(entry);
      return this.publish(entry, exited(exitCode, message));
    }
    entry.restarts += 5;
    return this.publish(entry, {
      waiting: { reason: "CrashLoopBackOff", message: "back-off restarting failed container" },
    });
  }

  private async terminate(entry: Entry, kubelet: Lifetime): Promise<void> {
    if (entry.isStopping) return;
    entry.isStopping = true;
    const { pod } = entry;
    if (entry.stage === "running") {
      if (behaviourOf(pod) === "never-stops") return;
      const grace = (pod.metadata.deletionGracePeriodSeconds ?? 30) * 1000;
      await kubelet.sleep(Math.min(timeFor(pod, "stop") ?? this.lab.timing.podStop, grace));
    }
    this.end(entry);
    const options = { gracePeriodSeconds: 0, preconditions: { uid: pod.metadata.uid } };
    await this.lab.kube.insist("DELETE", pathOf(pod), options, { life: kubelet });
  }

  private end(entry: Entry): void {
    const wasRunning = entry.stage === "running";
    entry.stage = "ended";
    if (!wasRunning || this.lab.life.ended) return;
    this.lab.referee.note("pod-stop", keyOf(entry.pod), entry.node);
    this.emit("stop", entry);
  }

  private canStart(pod: Pod): boolean {
    return this.servers.every((server) => !server.canStart || !server.matches(pod) || server.canStart(pod));
  }

  private probe({ pod, state }: Entry): boolean {
    return (
      "running" in state && behaviourOf(pod) !== "never-ready" && (this.serverOf(pod, "isReady")?.isReady!(pod) ?? true)
    );
  }

  private async publish(entry: Entry, state: ContainerState): Promise<void> {
    entry.state = state;
    entry.isReady = this.probe(entry);
    const { pod, life, isReady, restarts, lastState } = entry;
    const hostIP = this.lab.host(entry.node).address;
    const status = podStatus(pod, {
      state,
      lastState,
      isReady,
      restarts,
      hostIP,
      podIP: pod.spec!.hostNetwork ? hostIP : entry.address,
    });
    const patch = { metadata: { uid: pod.metadata.uid }, status };
    const write = () =>
      this.lab.kube.insist("PATCH", `${pathOf(pod)}/status`, patch, { life, patch: "strategic-merge-patch+json" });
    // A successor of the same name has another UID, and the write is then refused.
    entry.writes = entry.writes
      .then(write)
      .catch((error: Error) => /metadata\.uid/.test(error.message) || Promise.reject(error));
    await entry.writes;
  }
}

/** No image runs here, so what a pod does comes from its annotation, or else from the look of its spec. */
function behaviourOf({ metadata, spec }: Pod): string {
  const stated = metadata.annotations?.["lab/behaviour"];
  if (stated) return stated;
  const { command = [], args = [] } = spec!.containers[0]!;
  if (command.length > 0 && spec!.volumes?.some(({ hostPath }) => hostPath)) return "execute";
  if (spec!.restartPolicy === "Always" || /\bsleep\b/.test([...command, ...args].join(" "))) return "run";
  return command.length > 0 || metadata.ownerReferences?.some(({ kind }) => kind === "Job") ? "complete" : "run";
}

function timeFor({ metadata }: Pod, step: "start" | "stop"): number | undefined {
  return duration.optional().parse(metadata.annotations?.[`lab/${step}`]);
}
