// What Paceline needs from a node's operating system, whichever it is.
// Calls throw Unreachable or AccessDenied where those fit, and no message holds an address.
import type { Diagnostics } from "./diagnostics";

export type Role = "controlplane" | "worker";
export type MachineKind = "talos" | "flatcar";
export type RebootMode = "default" | "powercycle";

/** What a node should run. Flatcar has only a version. */
export interface Target {
  version: string;
  image?: string;
  /** Absent for an image that does not come from an image factory. */
  schematic?: string;
  /** Known only where the inventory spells the schematic out. Bare names, such as `iscsi-tools`. */
  extensions?: string[];
}

export interface MachineFacts {
  /** The name under which the machine registers with Kubernetes. */
  nodeName: string;
  role: Role;
  version: string;
  bootId: string;
  schematic?: string;
  /** Bare names, without the pseudo-extensions that Talos adds itself. */
  extensions: string[];
  secureBoot: boolean;
  bootedWithUki: boolean;
  /** The UKI that is running, where the node says. */
  bootedEntry?: string;
  /** Such as `metal`. */
  platform: string;
}

export interface Service {
  id: string;
  /** In Talos's words: `Running`, `Finished`, `Waiting`, `Failed` and so on. */
  state: string;
  /** Absent when the service has no health check. */
  healthy?: boolean;
}

export interface FileEntry {
  /** Relative to the folder that was listed. */
  path: string;
  type: "file" | "directory" | "symlink" | "other";
  size: number;
  link?: string;
}

export interface InstallResult {
  /** `refused`: the node certainly did nothing. `unknown`: the connection ended before any result came. */
  outcome: "succeeded" | "failed" | "refused" | "unknown";
  /** Which call was used, such as `legacy` or `lifecycle`. */
  method: string;
  /** The node goes on to reboot whatever the outcome, so it must not be told to. */
  rebootsItself: boolean;
  exitCode?: number;
  /** The end of what the installer printed. */
  output: string;
}

/** Awaited once the way to the node is found and only the call itself is left to send. It refuses by throwing. */
export type BeforeSend = () => Promise<void>;

export interface InstallOptions {
  beforeSend?: BeforeSend;
  rebootMode: RebootMode;
  /** Talos's older call refuses one of two etcd members, unless forced. */
  mayLoseQuorum?: boolean;
  signal: AbortSignal;
  onProgress(line: string): void;
}

export type ApplyOptions = { beforeSend?: BeforeSend } & (
  | { mode: "now" | "staged" }
  /** Talos then restores what was active, unless the config has been applied again. In milliseconds. */
  | { mode: "trial"; revertAfter: number }
);

/** Empty for a config that the node would take as it runs. It never quotes the config. */
export interface ConfigVerdict {
  refusal?: string;
  needsReboot?: boolean;
}

/** How a node can be reached. */
export type Way = "through an endpoint" | "directly";

/** Member IDs are 16 hex digits. */
export interface EtcdMember {
  id: string;
  /** Empty for a member that has never started. */
  name: string;
  learner: boolean;
}

export interface EtcdStatus {
  memberId: string;
  /** Absent while there is no leader. */
  leaderId?: string;
  dbSize: number;
  dbSizeInUse: number;
  raftIndex: number;
  raftAppliedIndex: number;
  learner: boolean;
  errors: string[];
  /** The oldest etcd that can read its data, such as 3.6.0. It rises once every member runs a newer one. */
  storageVersion?: string;
}

/** How Talos starts etcd. */
export interface EtcdLaunch {
  /** The minor in its image's tag. */
  version?: string;
  /** The names of the operator's own flags. */
  flags: string[];
}

/** How Talos starts the kubelet. */
export interface KubeletLaunch {
  /** Their values may be secret. */
  args: string[];
  /** Those that its config file names. */
  featureGates: string[];
}

export interface BootStatus {
  /** In Talos's words: `booting` until every service has started, and then `running`. */
  stage: string;
  /** What the node still lacks to be ready, such as `staticPods`. */
  unmet: string[];
}

export interface EtcdAlarm {
  memberId: string;
  alarm: "NOSPACE" | "CORRUPT";
}

/** The etcd member on one control-plane node. */
export interface Etcd {
  members(): Promise<EtcdMember[]>;
  status(): Promise<EtcdStatus>;
  alarms(): Promise<EtcdAlarm[]>;
  /** In bytes: the configured quota, or etcd's default. */
  quota(): Promise<number>;
  /** Talos only. */
  launch?(): Promise<EtcdLaunch>;
  /** The database, followed by its SHA-256. */
  snapshot(signal: AbortSignal, beforeSend?: BeforeSend): AsyncIterable<Uint8Array>;
  /** Does nothing on a member that does not lead. */
  forfeitLeadership(beforeSend?: BeforeSend): Promise<void>;
  defragment(signal: AbortSignal, beforeSend?: BeforeSend): Promise<void>;
  disarmAlarms(): Promise<void>;
  removeMember(id: string, beforeSend?: BeforeSend): Promise<void>;
}

/** `install`, `reboot`, `shutdown` and `rollback` are sent at most once: a lost reply is never a reason to send them again. */
export interface Machine {
  readonly kind: MachineKind;
  readonly etcd: Etcd;
  readonly diagnostics: Diagnostics;
  describe(): Promise<MachineFacts>;
  /** Cheap, and gives up within a few seconds, so that it can be asked again and again during a reboot. */
  bootId(): Promise<string>;
  services(): Promise<Service[]>;
  /** Undefined when there is no such file. */
  readFile(path: string): Promise<Buffer | undefined>;
  /** Undefined when there is no such folder. */
  listFiles(path: string, options?: { recursive?: boolean }): Promise<FileEntry[] | undefined>;
  /** Talos only. The plain files below a folder, in one call, by their paths from it. It may leave some out. */
  copyFolder?(path: string): Promise<Map<string, Buffer>>;
  /** The text of the node's configuration. It holds secrets. */
  config(): Promise<string | undefined>;
  /** Talos only. The config of its next boot, if one has been applied or staged in this one. */
  savedConfig?(): Promise<string | undefined>;
  /** Talos only. A dry run. */
  checkConfig?(text: string): Promise<ConfigVerdict>;
  /** Talos only. Replaces the whole config, and is sent at most once. */
  applyConfig?(text: string, options: ApplyOptions): Promise<void>;
  /** Talos only. Asks over a new connection, since a firewall lets one live that it would no longer let begin. */
  answers?(way: Way): Promise<boolean>;
  /** Talos only. */
  kubeletLaunch?(): Promise<KubeletLaunch>;
  /**
   * What the next boot will run, where that can be told. `switches` says that it is not the running image. `known` is
   * what `describe` has just given.
   */
  nextBoot(known?: MachineFacts): Promise<{ version?: string; switches: boolean } | undefined>;
  /** Talos only. */
  bootStatus?(): Promise<BootStatus>;
  /**
   * Whether the running image is the one that the node will keep. Flatcar falls back until its slot is marked good,
   * and Talos until it has been running and ready.
   */
  bootConfirmed(): Promise<boolean>;
  pull(target: Target, signal: AbortSignal, beforeSend?: BeforeSend): Promise<void>;
  /** Throws only if the request was certainly not delivered. */
  install(target: Target, options: InstallOptions): Promise<InstallResult>;
  reboot(mode: RebootMode, beforeSend?: BeforeSend): Promise<void>;
  /** Powers it off, with no drain of its own. */
  shutdown(beforeSend?: BeforeSend): Promise<void>;
  /** Switches to the other boot slot and reboots. A toggle. False, with nothing done, if that slot is empty. */
  rollback(beforeSend?: BeforeSend): Promise<boolean>;
}
