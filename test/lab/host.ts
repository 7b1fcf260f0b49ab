// The hardware and Kubernetes side of one simulated node. An operating system (Talos, Flatcar) runs on top of it.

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
  /** New at every power-on. */
  readonly bootId: string;
  /** The client URL (plain HTTP, JSON gateway) of the node's real etcd member. Control plane only. */
  readonly etcdUrl?: string;

  /** Stops the kubelet and etcd. The referee counts a reboot, and checks that the node was drained. */
  powerOff(): Promise<void>;
  /** Takes the boot time, then starts etcd and the kubelet, which reports `osImage`. `up` is true before Ready is. */
  powerOn(os: { version: string; osImage: string }): Promise<void>;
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
  stop(): Promise<void>;
}

/** `directory` is for credentials and other files that last as long as the lab. */
export type StartOperatingSystems = (hosts: Host[], directory: string) => Promise<OperatingSystems>;
