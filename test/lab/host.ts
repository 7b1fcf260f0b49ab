// The hardware and Kubernetes side of one simulated node. An operating system (Talos, Flatcar) runs on top of it.
import type { LabContext } from "./context";

export interface BootedSystem {
  version: string;
  osImage: string;
  /** The system extensions of the booted image. By default, those of the node's entry in the scenario. */
  extensions?: string[];
}

export interface StaticPod {
  image: string;
  annotations?: Record<string, string>;
  /** Further fields of its one container, such as `command`. */
  container?: object;
  volumes?: object[];
}

export interface Host {
  readonly name: string;
  readonly role: "controlplane" | "worker";
  /** A loopback address of its own, and the Node's InternalIP. */
  readonly address: string;
  /** The folder that stands for `/`. It outlives reboots, and already holds the scenario's files. */
  readonly disk: string;
  /** The node's entry in the scenario, with any further keys that its operating system understands. */
  readonly spec: { version: string; faults: string[] } & Record<string, unknown>;
  readonly up: boolean;
  /** False while the machine has no kubelet and no etcd member: marked `absent`, or wiped, and not joined since. */
  readonly joined: boolean;
  /** The scenario's `timing`, in milliseconds. */
  readonly timing: Record<string, number>;
  /** New at every power-on. */
  readonly bootId: string;
  /** The client URL (plain HTTP, JSON gateway) of the node's real etcd member. Control plane only. */
  readonly etcdUrl?: string;
  /** What the operating system cannot get done in this boot. It sets this when it hears of the power-on. */
  stalled?: ("boot" | "etcd" | "kubelet")[];

  /** Stops the kubelet and etcd. The referee counts a reboot, and checks that the node was drained. */
  powerOff(): Promise<void>;
  /** Takes the boot time, then starts etcd and the kubelet, which reports `osImage`. `up` is true before Ready is. */
  powerOn(os: BootedSystem): Promise<void>;
  /** Hears every change of `up`, also when a test fails, revives or wipes the node behind the system's back. */
  onPower(listener: (up: boolean) => void): void;
  /** Restarts the kubelet as another version. */
  setKubeletVersion(version: string): Promise<void>;
  /** Changes a control-plane component, such as `kube-apiserver`, and so its mirror pod. */
  setStaticPod(component: string, pod: StaticPod): Promise<void>;
  /** Calls the Kubernetes API as the node's own software would; these calls are not counted as changes. */
  kube(method: string, path: string, body?: unknown): Promise<{ status: number; body: unknown }>;
  /** Spends lab time on something that a real node would, such as running the installer. */
  work(what: "pull" | "install"): Promise<void>;

  countInstall(): void;
  /** A client sent a call that changes the node. */
  countChange(call: string): void;
  violation(text: string): void;
}

export interface OperatingSystems {
  /** Variables that let a client reach the nodes, such as TALOSCONFIG. */
  readonly env: Record<string, string>;
  /** Resolves when every host has been powered on for the first time. */
  boot(): Promise<void>;
  /** Boots a node that is down, for `reviveNode`. Without it, the host alone is powered on. */
  powerCycle?(name: string): Promise<void>;
  /** Boots a node that is down into a fresh system, for `wipeNode`. Without it, the host alone is powered on. */
  reinstall?(name: string): Promise<void>;
  stop(): Promise<void>;
}

/** `directory` is for credentials and other files that last as long as the lab. */
export type StartOperatingSystems = (hosts: Host[], directory: string, lab: LabContext) => Promise<OperatingSystems>;
