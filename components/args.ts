// Generated from the config schema by `npm run docs`. Do not edit.
import type * as pulumi from "@pulumi/pulumi";
import type { OperationName } from "../gates/framework/operations";

/** Any value may be an Output or a promise, and null counts as not given. */
type Arg<Value> = pulumi.Input<Value | null | undefined>;
type List<Item> = readonly Arg<Item>[];
/** Any other string, such as one from config. It is checked when the program runs. */
type Text = string & Record<never, never>;

/** A literal must name an operation, in any letter case. A plain `string` is checked when the program runs. */
type Checked<Operation extends string> = string extends Operation
  ? OperationName | Text
  : Lowercase<Operation> extends OperationName
    ? Operation
    : OperationName;

/** The keys of the stack's config, without the `paceline:` prefix. Each one given here wins over the stack's. */
export interface RollArgs<Operation extends string = string> {
  /** What to do. Default: `upgrade`. */
  operation?: Arg<Checked<Operation>>;
  /** The target. By default the inventory's. */
  version?: Arg<string>;
  /** The nodes to act on. By default all. */
  nodes?: Arg<List<string | number> | string>;
  /** A label for an operation with no end state to compare, such as a reboot. It is done once for each. */
  request?: Arg<string | number>;
  /** The digest of the only work that may run. */
  approve?: Arg<string | number>;
  /** Moves the stack to the cluster with this ID, as after rebuilding it. */
  clusterId?: Arg<string>;
  /** The credentials to use, as for kubectl. Text alone is the `content`. */
  kubeconfig?: Arg<KubeconfigArgs | string>;
  /** The credentials to use, as for talosctl. Text alone is the `content`. */
  talosconfig?: Arg<TalosconfigArgs | string>;
  /** At most this many nodes in one run. The rest are listed. */
  maxNodes?: Arg<number>;
  /** Your own commands. One that fails stops the roll. */
  hooks?: Arg<HooksArgs>;
  /** Nodes that are down or cordoned on purpose. They are left alone, and never count towards quorum or replicas. */
  parked?: Arg<List<string | number> | string>;
  /** Outages that you accept, by name. Without an entry here, each one blocks. */
  outages?: Arg<OutagesArgs>;
  /** Workloads, as namespace/name, whose recovery is not waited for. */
  ignoreWorkloads?: Arg<List<string> | string>;
  /**
   * Workloads or PodDisruptionBudgets, as namespace/name, whose operator moves the pods when their eviction is
   * asked for.
   */
  waitForEviction?: Arg<List<string> | string>;
  /** Deadlines, such as 10m. */
  timeouts?: Arg<TimeoutsArgs>;
  /** What to do about each kind of state that a node keeps. Other keys add your own. */
  stores?: Arg<StoresArgs>;
  /** Installer errors that you accept, each on one node. */
  exceptions?: Arg<List<ExceptionsArgs>>;
  /** Where the monitoring is. Naming Alertmanager turns silences on. */
  monitoring?: Arg<MonitoringArgs>;
  /** Alertmanager silences, held for one node at a time. */
  silences?: Arg<SilencesArgs>;
  /** Alerts, by name, that hold up the next node. */
  blockingAlerts?: Arg<List<string> | string>;
  /** How to unseal OpenBao. Its replicas are checked whether or not this is set. */
  openbao?: Arg<OpenbaoArgs>;
  /** Workloads to scale to zero, in this order, while a node is out. */
  fences?: Arg<List<FencesArgs>>;
  /** Settings for each gate. All are on by default for whatever the cluster runs. */
  gates?: Arg<GatesArgs>;
  /** Paths of JavaScript modules whose default export is a gate of your own. */
  gateModules?: Arg<List<string> | string>;
  /** The number of a rollback's run. Allows upgrading again to what it undid. */
  acknowledgeRollback?: Arg<string | number>;
  /** For `reboot`: only nodes that have asked for one. Default: `false`. */
  onlyIfPending?: Arg<boolean>;
  /** For `replace` and `rebuild`: each name in `nodes` once more. */
  confirm?: Arg<List<string | number> | string>;
  /** For `add` with no inventory: the role of the new nodes. */
  role?: Arg<string>;
  /** Your own shell commands, which run in the project's folder. */
  commands?: Arg<CommandsArgs>;
  /** On kubeadm: how long a join token lasts if Paceline is killed before it can revoke it. Default: `1h`. */
  joinTokenTtl?: Arg<string>;
  /** When a node may be cordoned. By default at any time. */
  windows?: Arg<List<WindowsArgs>>;
  /** The folder for etcd snapshots. Default: `.paceline/snapshots`. */
  snapshots?: Arg<string>;
  /** How many etcd snapshots to keep, beside those that a rollback may need. By default all. */
  keepSnapshots?: Arg<number>;
  /** `powercycle` goes through the firmware, and so proves that the node can boot from cold. Default: `default`. */
  rebootMode?: Arg<"default" | "powercycle" | Text>;
  /** Where repair pods run. It must allow hostPath volumes. Default: `kube-system`. */
  namespace?: Arg<string>;
  /**
   * Put a PreferNoSchedule taint on the nodes that a run has still to drain, so that most pods move once. Default:
   * `true`.
   */
  taintPendingNodes?: Arg<boolean>;
  /** A URL that is sent JSON as the run goes on. */
  webhook?: Arg<string>;
  /** Declares `namespace`, and a ServiceAccount with the permissions that a roll needs. `true` for the defaults. */
  footprint?: Arg<FootprintArgs | boolean | string>;
  /** Your own list of nodes. By default the cluster's, each keeping its schematic. */
  inventory?: Arg<InventoryArgs>;
  /** With no inventory: a schematic ID, or an installer image without its tag, for every node. */
  image?: Arg<string>;
  /** With no inventory: the path of a schematic file, for every node. */
  schematic?: Arg<string>;
  /** For each node named, a schematic ID or an installer image without its tag. It wins over the inventory. */
  images?: Arg<Record<string, Arg<string>>>;
  /** The path of a private YAML file that maps node names to addresses, as a last resort. */
  addresses?: Arg<string>;
}

/** `kubeconfig` in the config. */
export interface KubeconfigArgs {
  /** The file. By default the one that kubectl would use. */
  path?: Arg<string>;
  /** What the file would hold, as a secret. */
  content?: Arg<string>;
  /** By default the file's current context. */
  context?: Arg<string>;
}

/** `talosconfig` in the config. */
export interface TalosconfigArgs {
  /** The file. By default the one that talosctl would use. */
  path?: Arg<string>;
  /** What the file would hold, as a secret. */
  content?: Arg<string>;
  /** By default the file's current context. */
  context?: Arg<string>;
}

/** `hooks` in the config. */
export interface HooksArgs {
  /** A shell command run once the lock is held, before the first node. */
  beforeRun?: Arg<string>;
  /** A shell command run before each node's gates. */
  beforeNode?: Arg<string>;
  /** A shell command run after each node, even one that failed. */
  afterNode?: Arg<string>;
  /** A shell command run at the end, even after a failure. */
  afterRun?: Arg<string>;
}

/** `outages` in the config. */
export interface OutagesArgs {
  /** Accept that etcd and the Kubernetes API stop during a reboot. Default: `false`. */
  controlPlane?: Arg<boolean | string>;
  /** Longhorn volumes, by name or as their PVC's namespace/name, that may be offline while their node is. */
  volumes?: Arg<List<string> | string>;
  /** PodDisruptionBudgets, as namespace/name, whose pods may be removed against them. */
  budgets?: Arg<List<string> | string>;
  /** Workloads, as namespace/name, whose pods may go down with a node that they return to. */
  workloads?: Arg<List<string> | string>;
  /** Pods with no controller, as namespace/name, that may be deleted for good. */
  pods?: Arg<List<string> | string>;
}

/** `timeouts` in the config. */
export interface TimeoutsArgs {
  /** For a node's pods to leave and its volumes to detach. Default: `10m`. */
  drain?: Arg<string>;
  /** For each of: the pull, the install, the reboot, and becoming Ready. Default: `15m`. */
  boot?: Arg<string>;
  /**
   * For the gates to clear, before a node and after it. It starts again whenever a Longhorn rebuild advances.
   * Default: `45m`.
   */
  recover?: Arg<string>;
  /** How long a node must stay well on a new machine config before that is confirmed. Default: `90s`. */
  trial?: Arg<string>;
  /** How long storage must stay healthy after a node. Default: `15s`. */
  settle?: Arg<string>;
}

/** `stores` in the config. */
export interface StoresArgs {
  /** open-iscsi's node records. */
  iscsi?: Arg<StoresIscsiArgs>;
  /** The firmware's boot entries. */
  uefi?: Arg<StoresUefiArgs>;
  /** etcd's data. */
  etcd?: Arg<StoresEtcdArgs>;
  /** The node's configuration. */
  machineConfig?: Arg<StoresMachineConfigArgs>;
  /** One of your own. */
  [name: string]: Arg<StoresOwnArgs | StoresIscsiArgs | StoresUefiArgs | StoresEtcdArgs | StoresMachineConfigArgs>;
}

/** `stores.iscsi` in the config. */
export interface StoresIscsiArgs {
  /**
   * validate: an unreadable record blocks. migrate: the lines at fault are removed, with a backup. accept: it only
   * warns, though a new volume must still attach after the reboot. Default: `validate`.
   */
  disposition?: Arg<"validate" | "migrate" | "accept" | Text>;
  /** Why the risk is accepted. It goes in the record. */
  reason?: Arg<string>;
  /** For the repair and attach pods. It needs sh and busybox's tools. Default: `docker.io/library/busybox:1.37.0`. */
  image?: Arg<string>;
  /** The open-iscsi build of an OS release, such as {v1.14.2: 2.1.13}. It overrides the built-in table. */
  parsers?: Arg<
    Record<string, Arg<"2.1.8" | "2.1.9" | "2.1.10" | "2.1.11" | "2.1.12" | "2.1.12-talos-compat" | "2.1.13" | Text>>
  >;
  /** For the volume that proves attachment. By default a Longhorn class. */
  storageClass?: Arg<string>;
  /** Does without that volume. The value is your reason, which goes in the record. */
  skipTrial?: Arg<string>;
}

/** `stores.uefi` in the config. */
export interface StoresUefiArgs {
  /**
   * Under either, a predicted installer failure blocks unless an entry under exceptions covers it. Default:
   * `validate`.
   */
  disposition?: Arg<"validate" | "accept" | Text>;
  /** Why the risk is accepted. It goes in the record. */
  reason?: Arg<string>;
}

/** `stores.etcd` in the config. */
export interface StoresEtcdArgs {
  /** Under either, it is only fingerprinted. Default: `validate`. */
  disposition?: Arg<"validate" | "accept" | Text>;
  /** Why the risk is accepted. It goes in the record. */
  reason?: Arg<string>;
}

/** `stores.machineConfig` in the config. */
export interface StoresMachineConfigArgs {
  /** Under either, it is only fingerprinted. Default: `validate`. */
  disposition?: Arg<"validate" | "accept" | Text>;
  /** Why the risk is accepted. It goes in the record. */
  reason?: Arg<string>;
}

/** `stores.own` in the config. */
export interface StoresOwnArgs {
  /** A file or folder on the node. */
  path?: Arg<string>;
  /** A module whose default export is a Store, relative to the project's folder. */
  module?: Arg<string>;
  /**
   * validate: its findings count. accept: they only warn. recreate: the path is set aside after the drain, and must
   * be back once the node is in service. Default: `validate`.
   */
  disposition?: Arg<"validate" | "recreate" | "accept" | Text>;
  /** Why the risk is accepted. It goes in the record. */
  reason?: Arg<string>;
  /** The nodes that have it. By default all. */
  nodes?: Arg<List<string | number> | string>;
  /** Its owner rebuilds the path from nothing. Needed for recreate. Default: `false`. */
  disposable?: Arg<boolean | string>;
  /** A node that lacks the path blocks. Default: `false`. */
  required?: Arg<boolean | string>;
  /** What reads the path. Default: `not stated`. */
  readBy?: Arg<string>;
  /** When it is read. Default: `not stated`. */
  when?: Arg<string>;
  /** What the path outlives. */
  survives?: Arg<StoresOwnSurvivesArgs>;
  /** The path changes in normal running, as a log does. Default: `false`. */
  changesByItself?: Arg<boolean | string>;
}

/** `stores.own.survives` in the config. */
export interface StoresOwnSurvivesArgs {
  /** Whether it outlives a reboot. Default: `true`. */
  reboot?: Arg<boolean | string>;
  /** Whether it outlives an upgrade. Default: `true`. */
  upgrade?: Arg<boolean | string>;
  /** Whether a rollback leaves it as the newer release left it. Default: `true`. */
  rollback?: Arg<boolean | string>;
}

/** `exceptions` in the config. */
export interface ExceptionsArgs {
  /** The one node. */
  node: pulumi.Input<string | number>;
  /** The store at fault. */
  store: pulumi.Input<"uefi" | Text>;
  /** Literal text of the installer's error, with its cause. */
  signature: pulumi.Input<string>;
  /** Why the defect stays. It goes in the record. */
  reason: pulumi.Input<string>;
  /** A date, which holds to the end of that day in UTC, or a time. By default never. */
  expires?: Arg<string>;
}

/** `monitoring` in the config. */
export interface MonitoringArgs {
  /** Where Alertmanager is: a URL, or a Service. */
  alertmanager?: Arg<MonitoringAlertmanagerArgs | string>;
  /** Where Prometheus is: a URL, or a Service. */
  prometheus?: Arg<MonitoringPrometheusArgs | string>;
  /** The Prometheus job that scrapes etcd. Default: `kube-etcd`. */
  etcdJob?: Arg<string>;
}

/** `monitoring.alertmanager` in the config. */
export interface MonitoringAlertmanagerArgs {
  /** Its URL, which may hold a user and a password. */
  url?: Arg<string>;
  /** Its Service, as namespace/name:port, to reach it through the Kubernetes API server. */
  service?: Arg<string>;
  /** What the Service's port speaks. Default: `http`. */
  scheme?: Arg<"http" | "https" | Text>;
  /** The route prefix behind the Service, if it has one. */
  path?: Arg<string>;
}

/** `monitoring.prometheus` in the config. */
export interface MonitoringPrometheusArgs {
  /** Its URL, which may hold a user and a password. */
  url?: Arg<string>;
  /** Its Service, as namespace/name:port, to reach it through the Kubernetes API server. */
  service?: Arg<string>;
  /** What the Service's port speaks. Default: `http`. */
  scheme?: Arg<"http" | "https" | Text>;
  /** The route prefix behind the Service, if it has one. */
  path?: Arg<string>;
}

/** `silences` in the config. */
export interface SilencesArgs {
  /** The shipped groups to use. The Ceph group is held only for a node that runs Rook's daemons. */
  groups?: Arg<List<"node" | "ceph" | Text> | string>;
  /** Silences of your own. */
  custom?: Arg<List<SilencesCustomArgs>>;
  /** The longest that one node is silenced, so a stuck roll pages. Default: `1h`. */
  maxDuration?: Arg<string>;
  /** How long a silence outlives a run that was killed. Default: `5m`. */
  lease?: Arg<string>;
}

/** `silences.custom` in the config. */
export interface SilencesCustomArgs {
  /** All must match. One must be on alertname. */
  matchers?: Arg<List<SilencesCustomMatchersArgs>>;
  /** In place of silences.maxDuration. */
  maxDuration?: Arg<string>;
  /** An alert that has this label is silenced only for the node in hand. Default: `node`. */
  nodeLabel?: Arg<string>;
  /** Silence it whichever node it names. Default: `false`. */
  clusterWide?: Arg<boolean | string>;
}

/** `silences.custom.matchers` in the config. */
export interface SilencesCustomMatchersArgs {
  /** The alert's label. */
  name: pulumi.Input<string>;
  /** Its value, or a pattern. */
  value: pulumi.Input<string>;
  /** Equal, not equal, matching, not matching. Default: `=`. */
  matchType?: Arg<"=" | "!=" | "=~" | "!~" | Text>;
}

/** `openbao` in the config. */
export interface OpenbaoArgs {
  /** Unseal key shares, in base64 or hex. Set them with --secret. */
  shares?: Arg<List<string> | string>;
  /** What `bao operator init` printed, in any format. Only shares are kept. */
  initFile?: Arg<string>;
  /** The only namespace whose pods are given the shares. Default: `openbao`. */
  namespace?: Arg<string>;
  /** The servers' app.kubernetes.io/name label. Default: `openbao`. */
  appName?: Arg<string>;
  /** The servers' API port. Default: `8200`. */
  port?: Arg<number | string>;
  /** TLS inside the port-forward to each pod. */
  tls?: Arg<OpenbaoTlsArgs>;
}

/** `openbao.tls` in the config. */
export interface OpenbaoTlsArgs {
  /** By default, on with caFile or where the pod names its port https. */
  enabled?: Arg<boolean | string>;
  /** Verify each server's certificate against this CA. */
  caFile?: Arg<string>;
  /** The name in that certificate. By default 127.0.0.1. */
  serverName?: Arg<string>;
}

/** `fences` in the config. */
export interface FencesArgs {
  /** Deployment or StatefulSet. Default: `deployment`. */
  kind?: Arg<"deployment" | "statefulset" | Text>;
  /** The workload's namespace. */
  namespace: pulumi.Input<string>;
  /** The workload's name. */
  name: pulumi.Input<string>;
  /** Only for these nodes. By default for every node, wherever its pods run. */
  nodes?: Arg<List<string | number> | string>;
}

/** The settings of each gate. Add a gate of your own to this interface with `declare module`. */
export interface GatesArgs {
  /** The access gate. */
  access?: Arg<GatesAccessArgs>;
  /** The membership gate. */
  membership?: Arg<GatesMembershipArgs>;
  /** The nodes gate. */
  nodes?: Arg<GatesNodesArgs>;
  /** The etcd gate. */
  etcd?: Arg<GatesEtcdArgs>;
  /** The versions gate. */
  versions?: Arg<GatesVersionsArgs>;
  /** The image gate. */
  image?: Arg<GatesImageArgs>;
  /** The drain gate. */
  drain?: Arg<GatesDrainArgs>;
  /** The longhorn gate. */
  longhorn?: Arg<GatesLonghornArgs>;
  /** The rivals gate. */
  rivals?: Arg<GatesRivalsArgs>;
  /** The flatcar gate. */
  flatcar?: Arg<GatesFlatcarArgs>;
  /** The stores gate. */
  stores?: Arg<GatesStoresArgs>;
  /** The ceph gate. */
  ceph?: Arg<GatesCephArgs>;
  /** The backups gate. */
  backups?: Arg<GatesBackupsArgs>;
  /** The etcdLatency gate. */
  etcdLatency?: Arg<GatesEtcdLatencyArgs>;
  /** The etcdHistory gate. */
  etcdHistory?: Arg<GatesEtcdHistoryArgs>;
  /** The machineConfigs gate. */
  machineConfigs?: Arg<GatesMachineConfigsArgs>;
  /** The shutdownTiers gate. */
  shutdownTiers?: Arg<GatesShutdownTiersArgs>;
  /** The silences gate. */
  silences?: Arg<GatesSilencesArgs>;
  /** The alerts gate. */
  alerts?: Arg<GatesAlertsArgs>;
  /** The openbao gate. */
  openbao?: Arg<GatesOpenbaoArgs>;
  /** The fences gate. */
  fences?: Arg<GatesFencesArgs>;
  /** The checks gate. */
  checks?: Arg<GatesChecksArgs>;
  /** The drainRehearsal gate. */
  drainRehearsal?: Arg<GatesDrainRehearsalArgs>;
  /** The unreadyStaticPods gate. */
  unreadyStaticPods?: Arg<GatesUnreadyStaticPodsArgs>;
  /** The linstorReplicas gate. */
  linstorReplicas?: Arg<GatesLinstorReplicasArgs>;
  /** The unwatchedStorage gate. */
  unwatchedStorage?: Arg<GatesUnwatchedStorageArgs>;
  /** The volsyncMovers gate. */
  volsyncMovers?: Arg<GatesVolsyncMoversArgs>;
  /** The cnpgBackups gate. */
  cnpgBackups?: Arg<GatesCnpgBackupsArgs>;
  /** The imageLookup gate. */
  imageLookup?: Arg<GatesImageLookupArgs>;
  /** The releaseChanges gate. */
  releaseChanges?: Arg<GatesReleaseChangesArgs>;
  /** The runnerStorage gate. */
  runnerStorage?: Arg<GatesRunnerStorageArgs>;
}

/** `gates.access` in the config. */
export interface GatesAccessArgs {
  /** Turns the gate off. The value is your reason, which goes in the record. */
  off?: Arg<string>;
}

/** `gates.membership` in the config. */
export interface GatesMembershipArgs {
  /** Turns the gate off. The value is your reason, which goes in the record. */
  off?: Arg<string>;
}

/** `gates.nodes` in the config. */
export interface GatesNodesArgs {
  /** Services whose state does not matter once the boot has finished. */
  ignoreServices?: Arg<List<string> | string>;
  /** Turns the gate off. The value is your reason, which goes in the record. */
  off?: Arg<string>;
}

/** `gates.etcd` in the config. */
export interface GatesEtcdArgs {
  /** How many raft entries a member may be behind. Default: `1000`. */
  maxLag?: Arg<number | string>;
  /** How much of its quota a database may fill. Default: `90`. */
  maxQuotaPercent?: Arg<number | string>;
  /** Turns the gate off. The value is your reason, which goes in the record. */
  off?: Arg<string>;
}

/** `gates.versions` in the config. */
export interface GatesVersionsArgs {
  /** Skip one Talos minor, which the installer allows but nobody tests. Default: `false`. */
  allowSkip?: Arg<boolean | string>;
  /** Let an upgrade go down by one Talos minor. Default: `false`. */
  allowDowngrade?: Arg<boolean | string>;
  /** Turns the gate off. The value is your reason, which goes in the record. */
  off?: Arg<string>;
}

/** `gates.image` in the config. */
export interface GatesImageArgs {
  /** What the new image may lack: extensions by name, `overlay` or `secureboot`. */
  allowLosing?: Arg<List<string> | string>;
  /** `secureboot`, to give its installer to a node without it. */
  allowGaining?: Arg<List<"secureboot" | Text> | string>;
  /** Turns the gate off. The value is your reason, which goes in the record. */
  off?: Arg<string>;
}

/** `gates.drain` in the config. */
export interface GatesDrainArgs {
  /** Turns the gate off. The value is your reason, which goes in the record. */
  off?: Arg<string>;
}

/** `gates.longhorn` in the config. */
export interface GatesLonghornArgs {
  /** How many other nodes must hold a usable replica. Default: `1`. */
  minReplicas?: Arg<number | string>;
  /** How long a node may be away, for the warning about full rebuilds. Default: `10m`. */
  downtime?: Arg<string>;
  /** Turns the gate off. The value is your reason, which goes in the record. */
  off?: Arg<string>;
}

/** `gates.rivals` in the config. */
export interface GatesRivalsArgs {
  /** Turns the gate off. The value is your reason, which goes in the record. */
  off?: Arg<string>;
}

/** `gates.flatcar` in the config. */
export interface GatesFlatcarArgs {
  /** Turns the gate off. The value is your reason, which goes in the record. */
  off?: Arg<string>;
}

/** `gates.stores` in the config. */
export interface GatesStoresArgs {
  /** Turns the gate off. The value is your reason, which goes in the record. */
  off?: Arg<string>;
}

/** `gates.ceph` in the config. */
export interface GatesCephArgs {
  /** Health warnings, by code, that do not hold a roll. A list, or one text with commas. */
  tolerate?: Arg<List<string> | string>;
  /** The age at which Rook's report no longer counts, or three of its intervals if that is longer. Default: `3m`. */
  staleAfter?: Arg<string>;
  /** Ask Ceph itself through Rook's toolbox pod, where there is one. Default: `true`. */
  toolbox?: Arg<boolean | string>;
  /**
   * Accept that Ceph stops serving while a node reboots, as it must with one monitor or one host. Default: `false`.
   */
  acceptOutage?: Arg<boolean | string>;
  /** Turns the gate off. The value is your reason, which goes in the record. */
  off?: Arg<string>;
}

/** `gates.backups` in the config. */
export interface GatesBackupsArgs {
  /** Require a Velero backup that began within this time. By default only `rebuild` does, with 24h. */
  maxAge?: Arg<string>;
  /** Require a backup of these namespaces. By default, of the PVCs in every one. */
  namespaces?: Arg<List<string> | string>;
  /** Namespaces, and PVCs as namespace/name, whose data needs no backup. */
  skip?: Arg<List<string> | string>;
  /** Require a recent restore into another namespace. */
  drill?: Arg<GatesBackupsDrillArgs>;
  /** Turns the gate off. The value is your reason, which goes in the record. */
  off?: Arg<string>;
}

/** `gates.backups.drill` in the config. */
export interface GatesBackupsDrillArgs {
  /** The label of your drills' Restores, as key or key=value. */
  label: pulumi.Input<string>;
  /** How long a drill counts. Default: `30d`. */
  maxAge?: Arg<string>;
}

/** `gates.etcdLatency` in the config. */
export interface GatesEtcdLatencyArgs {
  /** etcd's plain-HTTP metrics port. By default, the one that listen-metrics-urls opens, usually 2381. */
  port?: Arg<number | string>;
  /** The limit for the 99th percentile of WAL fsyncs. Default: `500ms`. */
  fsync?: Arg<string>;
  /** The limit for the 99th percentile of backend commits. Default: `250ms`. */
  commit?: Arg<string>;
  /** How long to measure a member of which Prometheus has no history. Default: `2s`. */
  window?: Arg<string>;
  /** Turns the gate off. The value is your reason, which goes in the record. */
  off?: Arg<string>;
}

/** `gates.etcdHistory` in the config. */
export interface GatesEtcdHistoryArgs {
  /** Turns the gate off. The value is your reason, which goes in the record. */
  off?: Arg<string>;
}

/** `gates.machineConfigs` in the config. */
export interface GatesMachineConfigsArgs {
  /** Generated machine configs, or folders of them, to validate. */
  files?: Arg<List<string> | string>;
  /** Also validate the config that each node runs, as the installer will. Default: `false`. */
  active?: Arg<boolean | string>;
  /** A talosctl of the target version. Default: `talosctl`. */
  talosctl?: Arg<string>;
  /** The mode to validate for. Default: `metal`. */
  mode?: Arg<"metal" | "cloud" | "container" | Text>;
  /** Treat talosctl's warnings as errors. Default: `false`. */
  strict?: Arg<boolean | string>;
  /** Turns the gate off. The value is your reason, which goes in the record. */
  off?: Arg<string>;
}

/** `gates.shutdownTiers` in the config. */
export interface GatesShutdownTiersArgs {
  /** Turns the gate off. The value is your reason, which goes in the record. */
  off?: Arg<string>;
}

/** `gates.silences` in the config. */
export interface GatesSilencesArgs {
  /** Turns the gate off. The value is your reason, which goes in the record. */
  off?: Arg<string>;
}

/** `gates.alerts` in the config. */
export interface GatesAlertsArgs {
  /** Turns the gate off. The value is your reason, which goes in the record. */
  off?: Arg<string>;
}

/** `gates.openbao` in the config. */
export interface GatesOpenbaoArgs {
  /** Turns the gate off. The value is your reason, which goes in the record. */
  off?: Arg<string>;
}

/** `gates.fences` in the config. */
export interface GatesFencesArgs {
  /** Turns the gate off. The value is your reason, which goes in the record. */
  off?: Arg<string>;
}

/** `gates.checks` in the config. */
export interface GatesChecksArgs {
  /** Your own checks. All must hold before each node and after it. */
  list?: Arg<List<GatesChecksListArgs>>;
  /** Turns the gate off. The value is your reason, which goes in the record. */
  off?: Arg<string>;
}

/** `gates.checks.list` in the config. */
export interface GatesChecksListArgs {
  /** The objects' API version, such as ceph.rook.io/v1. */
  apiVersion: pulumi.Input<string>;
  /** The objects' kind, such as CephCluster. */
  kind: pulumi.Input<string>;
  /** Check only the object of this name, which must exist. */
  name?: Arg<string>;
  /** By default, every namespace. */
  namespace?: Arg<string>;
  /** Check only the objects that match. At least one must. */
  labelSelector?: Arg<GatesChecksListLabelSelectorArgs>;
  /** CEL over `object` and `status`. It must be true of every object. */
  expr: pulumi.Input<string>;
  /** Lengthens the wait for the gates, if it is longer than `timeouts.recover`. */
  timeout?: Arg<string>;
  /** Names the check in messages. */
  description?: Arg<string>;
}

/** `gates.checks.list.labelSelector` in the config. */
export interface GatesChecksListLabelSelectorArgs {
  /** Labels that must have these values. */
  matchLabels?: Arg<Record<string, Arg<string | number | boolean>>>;
  /** Requirements that must all hold. */
  matchExpressions?: Arg<List<GatesChecksListLabelSelectorMatchExpressionsArgs>>;
}

/** `gates.checks.list.labelSelector.matchExpressions` in the config. */
export interface GatesChecksListLabelSelectorMatchExpressionsArgs {
  /** The label. */
  key: pulumi.Input<string>;
  /** As in Kubernetes. */
  operator: pulumi.Input<"In" | "NotIn" | "Exists" | "DoesNotExist" | Text>;
  /** For `In` and `NotIn`. */
  values?: Arg<List<string | number | boolean> | string>;
}

/** `gates.drainRehearsal` in the config. */
export interface GatesDrainRehearsalArgs {
  /** Turns the gate off. The value is your reason, which goes in the record. */
  off?: Arg<string>;
}

/** `gates.unreadyStaticPods` in the config. */
export interface GatesUnreadyStaticPodsArgs {
  /** Turns the gate off. The value is your reason, which goes in the record. */
  off?: Arg<string>;
}

/** `gates.linstorReplicas` in the config. */
export interface GatesLinstorReplicasArgs {
  /** Turns the gate off. The value is your reason, which goes in the record. */
  off?: Arg<string>;
}

/** `gates.unwatchedStorage` in the config. */
export interface GatesUnwatchedStorageArgs {
  /** CSI drivers that keep no replicas on the nodes. */
  noReplicas?: Arg<List<string> | string>;
  /** Turns the gate off. The value is your reason, which goes in the record. */
  off?: Arg<string>;
}

/** `gates.volsyncMovers` in the config. */
export interface GatesVolsyncMoversArgs {
  /** One that has run for this long only warns. Default: `6h`. */
  stuckAfter?: Arg<string>;
  /** Turns the gate off. The value is your reason, which goes in the record. */
  off?: Arg<string>;
}

/** `gates.cnpgBackups` in the config. */
export interface GatesCnpgBackupsArgs {
  /** One that has run for this long only warns. Default: `6h`. */
  stuckAfter?: Arg<string>;
  /** Turns the gate off. The value is your reason, which goes in the record. */
  off?: Arg<string>;
}

/** `gates.imageLookup` in the config. */
export interface GatesImageLookupArgs {
  /** Turns the gate off. The value is your reason, which goes in the record. */
  off?: Arg<string>;
}

/** `gates.releaseChanges` in the config. */
export interface GatesReleaseChangesArgs {
  /** Changes that you accept, so that they only warn. */
  accept?: Arg<List<"kernel-args" | "flexvolume" | "in-tree-iscsi" | "ipvs" | Text> | string>;
  /** Turns the gate off. The value is your reason, which goes in the record. */
  off?: Arg<string>;
}

/** `gates.runnerStorage` in the config. */
export interface GatesRunnerStorageArgs {
  /** Turns the gate off. The value is your reason, which goes in the record. */
  off?: Arg<string>;
}

/** `commands` in the config. */
export interface CommandsArgs {
  /** For `add` and `rebuild`: joins the machine to the cluster. */
  provision?: Arg<string>;
  /** For `rebuild`: wipes the machine, and installs its operating system anew. */
  reinstall?: Arg<string>;
  /** For `rebuild`, after a failure: cancels a reinstall that may still be waiting to happen. */
  disarm?: Arg<string>;
}

/** `windows` in the config. */
export interface WindowsArgs {
  /** When it opens, as a cron expression. */
  start: pulumi.Input<string>;
  /** How long it stays open. */
  duration: pulumi.Input<string>;
  /** The time zone of `start`. Default: `UTC`. */
  timezone?: Arg<string>;
}

/** `footprint` in the config. */
export interface FootprintArgs {
  /** The name of the account, and of its roles and bindings. Default: `paceline`. */
  serviceAccount?: Arg<string>;
  /** Namespaces in which it may run commands in pods, for Rook's toolbox. */
  cephToolbox?: Arg<List<string> | string>;
  /** Allow port-forwards in openbao.namespace. Key shares imply this. Default: `false`. */
  openbao?: Arg<boolean | string>;
  /** The DaemonSet that carries kured's lock, as namespace/name. */
  kured?: Arg<string>;
  /** Longhorn's namespace, for outages.volumes and membership. Default: `longhorn-system`. */
  longhorn?: Arg<string>;
  /** Allow the operations replace and rebuild. Default: `false`. */
  membership?: Arg<boolean | string>;
  /** Allow the drain's dry runs. The account can then create a pod in any namespace. Default: `false`. */
  rehearsal?: Arg<boolean | string>;
  /** Allow checking that a pod's Secrets exist. The account can then read any Secret. Default: `false`. */
  secrets?: Arg<boolean | string>;
  /** The namespace of LINSTOR's controller, in whose pods it may run commands. */
  linstor?: Arg<string>;
  /** Allow listing VolSync's replications. Default: `false`. */
  volsync?: Arg<boolean | string>;
  /** Allow listing CloudNativePG's backups. Default: `false`. */
  cnpg?: Arg<boolean | string>;
  /** Allow looking for APIs that a Kubernetes upgrade removes. Default: `false`. */
  removedApis?: Arg<boolean | string>;
  /**
   * Allow writing an Event on a Node for each of its steps, and listing Events for a failed node's timeline.
   * Default: `false`.
   */
  events?: Arg<boolean | string>;
  /** Declares etcd's alerts as a PrometheusRule. `true` for the defaults. */
  etcdRules?: Arg<FootprintEtcdRulesArgs | boolean | string>;
  /** Further permissions, such as for gates of your own. */
  rights?: Arg<List<FootprintRightsArgs>>;
}

/** `footprint.etcdRules` in the config. */
export interface FootprintEtcdRulesArgs {
  /** Its namespace, which must exist. By default `namespace`. */
  namespace?: Arg<string>;
  /** The labels that your Prometheus's ruleSelector asks for, such as `release`. */
  labels?: Arg<Record<string, Arg<string>>>;
}

/** `footprint.rights` in the config. */
export interface FootprintRightsArgs {
  /** As in a Role. The core group is "". */
  apiGroups: pulumi.Input<List<string>>;
  /** As in a Role. */
  resources: pulumi.Input<List<string>>;
  /** As in a Role. */
  verbs: pulumi.Input<List<string>>;
  /** By default all. */
  resourceNames?: Arg<List<string>>;
  /** By default the whole cluster. */
  namespace?: Arg<string>;
}

/** `inventory` in the config. */
export interface InventoryArgs {
  /** The path of a talhelper talconfig.yaml. */
  talconfig?: Arg<string>;
  /** The talconfig's variable files; a later one wins. By default talenv.yaml and the like beside it. */
  talenv?: Arg<string | List<string>>;
  /** The path of a topf.yaml. */
  topf?: Arg<string>;
  /** The path of an Ansible inventory, YAML or INI, of Flatcar nodes. */
  ansible?: Arg<string>;
  /**
   * Rendered Talos machine configs: a path pattern, `{ command }`, or a map from node to config. Alone, or beside
   * `talconfig` or `topf`.
   */
  machineConfigs?: Arg<string | InventoryMachineConfigsArgs | Record<string, Arg<string>>>;
  /**
   * Rendered Ignition configs, to compare with those that Flatcar nodes were installed from: a path pattern, `{
   * command }`, or a map from node to config. Alone, or beside `ansible`.
   */
  ignition?: Arg<string | InventoryIgnitionArgs | Record<string, Arg<string>>>;
  /** Paths in the Ignition configs that are not compared, written as the preview prints them. */
  ignitionIgnore?: Arg<List<string> | string>;
}

/** `inventory.machineConfigs` in the config. */
export interface InventoryMachineConfigsArgs {
  /** A shell command that prints one node's config. */
  command: pulumi.Input<string>;
}

/** `inventory.ignition` in the config. */
export interface InventoryIgnitionArgs {
  /** A shell command that prints one node's config. */
  command: pulumi.Input<string>;
}
