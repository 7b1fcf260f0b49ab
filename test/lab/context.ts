import type { EventEmitter } from "node:events";
import type { V1Node, V1Pod, V1PodDisruptionBudget } from "@kubernetes/client-node";
import type { Etcd } from "./cluster/etcd";
import type { Front } from "./cluster/front";
import type { Kube, Stored } from "./cluster/kube";
import type { Pki } from "./cluster/pki";
import type { Watched } from "./cluster/watch";
import type { OperatingSystems } from "./host";
import type { Lifetime } from "./lifetime";
import type { Containers } from "./node/containers";
import type { Machine } from "./node/machine";
import type { Processes } from "./processes";
import type { Referee } from "./referee";
import type { Scenario, Timing } from "./scenario";

export type Pod = Stored<V1Pod>;
export type Node = Stored<V1Node>;
export type Budget = Stored<V1PodDisruptionBudget>;

export type CallListener = (call: string, side: "before" | "after") => Promise<void> | void;

export interface PowerEvent {
  host: Machine;
  /** False when a test did it, by failing or wiping the node. */
  byClient: boolean;
}

/** What the parts of one lab share, and what an add-on is given. */
export interface LabContext {
  scenario: Scenario;
  timing: Timing;
  /** Removed when the lab stops. */
  directory: string;
  /** The folder of the real programs. */
  bin: string;
  life: Lifetime;
  processes: Processes;
  pki: Pki;
  etcd: Etcd;
  api: Front;
  kube: Kube;
  /** One shared watch for each path, such as /apis/apps/v1/deployments. */
  watch<Kind>(path: string): Watched<Kind>;
  nodes: Watched<V1Node>;
  pods: Watched<V1Pod>;
  budgets: Watched<V1PodDisruptionBudget>;
  hosts: Machine[];
  systems: OperatingSystems;
  host(name: string): Machine;
  /** `wipe` follows the `off` of a node whose disk is erased. */
  power: EventEmitter<{ on: [PowerEvent]; off: [PowerEvent]; wipe: [PowerEvent] }>;
  containers: Containers;
  referee: Referee;
  /** Hears each call of a client to Kubernetes or to a node, which waits for it. */
  atCall?: CallListener;
  /** Variables for the commands that run in the lab. */
  env: Record<string, string>;
  /** What `{{KEY}}` becomes in the scenario's `files` and `config`. */
  placeholders: Map<string, string>;
}

/** What an add-on returns. A test finds it, with anything else that it holds, under `lab.addons`. */
export interface RunningAddon {
  /** The lab waits for this before it runs a command. */
  isSettled?(): boolean;
  stop?(): Promise<void>;
}

/** The default export of addons/KEY.ts. `value` is what the scenario holds under KEY. */
export type Addon = (value: unknown, lab: LabContext) => Promise<RunningAddon | void>;
