// All that decides a trial. The same scenario always plays out in the same way.

export const FIRST_RELEASE = "v1.13.7";

/** What is wrong with a release, on every node that installs or boots it. */
export type Flaw = "installer fails" | "never Ready" | "unhealthy service" | "boot never finishes" | "cannot attach";

export interface WorkloadSpec {
  name: string;
  kind: "Deployment" | "StatefulSet" | "DaemonSet" | "Pod";
  replicas: number;
  budget?: { minAvailable?: number; maxUnavailable?: number; evictsUnhealthy?: boolean };
  tolerates?: "taints" | "everything";
  prefers?: string;
  requires?: string;
  onePerNode?: boolean;
  priority?: number;
  /** A quota admits no more pods than its replicas. */
  quota?: boolean;
  startSeconds?: number;
  stopSeconds?: number;
  /** How long a finalizer holds each pod after it has stopped. */
  finalizerSeconds?: number;
  /** Its first pod crashes again and again. */
  flaps?: boolean;
  /** In the stack's config. */
  fenced?: boolean;
  /** The stack's config accepts its outage. */
  declared?: boolean;
}

export interface ClusterSpec {
  controlPlanes: number;
  workers: number;
  /** Nodes with a NoSchedule taint. */
  tainted?: string[];
  workloads?: WorkloadSpec[];
  grub?: boolean;
  /** A release that a UEFI variable still names as the default, though the disk has been flashed since. */
  staleDefault?: string;
  /** A release that someone has installed on every node, and not booted. */
  staged?: string;
  flaws?: Record<string, Flaw | undefined>;
  bootSeconds?: number;
  /** How long the API's virtual address takes to leave a node that has died. */
  failoverSeconds?: number;
  /** The node on which Velero runs, if the cluster has it. */
  velero?: string;
  /** A CSI driver, whose class the config names for the trial volume. */
  storage?: boolean;
  /** Its DaemonSet, which carries its lock. */
  kured?: boolean;
}

/** What a machine config holds. Every node begins with none of these. */
export interface ConfigSpec {
  /** The value of a setting that takes effect at once. */
  sysctl?: number;
  /** The content of a file, which takes a reboot. */
  file?: number;
  /** It takes the node off the network. */
  cutsOff?: boolean;
  /** It has a kind of document that came with Talos 1.14. */
  newKind?: boolean;
}

/** One state of the stack's config. */
export interface Wish {
  operation: "upgrade" | "rollback" | "reboot" | "shutdown" | "defrag" | "config" | "converge";
  version?: string;
  /** Of every node. */
  config?: ConfigSpec;
  approve?: string;
  /** Of a shutdown. Without it, all are the same one. */
  request?: string;
  /** If its update fails, the operator goes on to the next wish and does not resume it. */
  abandoned?: boolean;
  /** Before each of its updates, the operator switches on whatever was shut down. */
  switchesOn?: boolean;
  /** In the stack's config. */
  parked?: string[];
  /** In place of the scenario's. */
  nodes?: string[];
  /** Its first update is run outside the maintenance window. */
  outsideWindow?: boolean;
}

export type CallKind =
  | "read"
  | "ask"
  /** Among other uses, it finds an endpoint that reaches the node, just before a change. */
  | "version"
  | "read lease"
  | "write lease"
  | "journal"
  | "event"
  | "scale"
  /** Setting it or taking it off. */
  | "taint"
  | "cordon"
  | "evict"
  | "uncordon"
  | "trial volume"
  | "snapshot"
  | "pull"
  | "forfeit"
  | "defragment"
  | "try"
  | "confirm"
  | "stage"
  | "install"
  | "reboot";

/** A boundary of one of the product's calls, counted from a landmark. The landmark's own call is the first. */
export interface Aim {
  /** `update` is the first call of a `pulumi up`, and `fault` the call at which the previous fault struck. */
  from: CallKind | "update" | "fault";
  /** How many such landmarks to let pass. */
  nth?: number;
  /** Only calls of this kind are counted. */
  call?: CallKind;
  skip?: number;
  side?: "before" | "after";
}

/** Where `node` is left out, it is the one that the product is working on. */
export type Mishap =
  | { kind: "call fails" | "call is slow" | "API is down" | "Lease is taken" | "backup runs"; seconds: number }
  | { kind: "node dies" | "member dies" | "operator cordons" | "bare pod runs"; seconds: number; node?: string }
  | { kind: "operator uncordons"; cordonsAgainAfter?: number }
  | { kind: "operator scales"; workload: string; replicas: number }
  | { kind: "operator restarts"; workload: string }
  | { kind: "journal is deleted"; entries: "all" | "run" | "node" }
  | { kind: "process is suspended"; seconds: number; meanwhile?: "same stack" | "other stack" }
  | { kind: "process is killed" | "Ctrl-C" | "second stack runs" | "window closes" | "Lease is deleted" }
  | { kind: "machine config is edited" | "images are collected" };

export type Fault = Mishap & { at: Aim };

export interface Scenario {
  cluster: ClusterSpec;
  /** paceline:nodes. All of them if left out. */
  nodes?: string[];
  acceptsControlPlaneOutage?: boolean;
  wishes: Wish[];
  faults?: Fault[];
  /** Milliseconds, used in turn for each call, watch and controller. They decide the order of events. */
  delays?: number[];
}

export function nodeNames({ controlPlanes, workers }: Pick<ClusterSpec, "controlPlanes" | "workers">): string[] {
  const numbered = (prefix: string, length: number) => Array.from({ length }, (_, index) => `${prefix}-${index + 1}`);
  return [...numbered("cp", controlPlanes), ...numbered("w", workers)];
}
