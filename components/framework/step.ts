// The contracts between the roll, its operations, their steps and the node hooks.
import { z } from "zod";
import type { Kind } from "../../cluster/kube/kinds";
import type { Cluster } from "../../cluster/machines/cluster";
import type { MachineFacts, Target } from "../../cluster/machines/machine";
import type { ClusterView } from "../../gates/framework/cluster-view";
import type { Finding, Phase, GateContext } from "../../gates/framework/gate";
import type { OperationName } from "../../gates/framework/operations";
import type { PermissionContext, Rule } from "../../gates/framework/permissions";
import type { GateChoice } from "../../gates/framework/verdicts";
import { configMarks } from "../record/notes";
import { type NodeRecord, type RunRecord, target } from "../record/schema";
import type { Settings } from "./settings";
import type { Condition, WaitOptions } from "./waiting";

/** What a run has to do to one node. */
export const work = z.object({
  node: z.string(),
  role: z.enum(["controlplane", "worker"]),
  /** False for a node that is already as it should be. */
  due: z.boolean(),
  /** For the preview, such as `v1.13.7 -> v1.13.9`. */
  summary: z.string(),
  /** The version that it runs now, where it answered. */
  from: z.string().optional(),
  target: target.optional(),
  /** It has an unfinished attempt, which this run takes over. */
  resumes: z.boolean().optional(),
  /** It may be down or unwell, since the run is there to fix it. See `GateContext.excused`. */
  excused: z.boolean().optional(),
  /** Present where the node's steps include Apply. `wanted` is as secret as the config's own keys. */
  config: configMarks
    .extend({ wanted: z.object({ text: z.string(), origin: z.string(), digest: z.string() }).optional() })
    .optional(),
  /** See `GateContext.staysUp`. */
  staysUp: z.boolean().optional(),
  /** An earlier run shut it down. It is past the gates that come before a drain. */
  shutDown: z.enum(["off", "on again"]).optional(),
  /** The work is on the cluster as a whole, and `node` is only a label. */
  wholeCluster: z.boolean().optional(),
});
export type Work = z.infer<typeof work>;

/** A run in progress, as its steps see it. */
export interface Run {
  readonly cluster: Cluster;
  readonly settings: Settings;
  readonly gates: GateChoice;
  readonly record: RunRecord;
  /** Earlier runs, oldest first. */
  readonly history: RunRecord[];
  /** The nodes with work due, in order. */
  readonly work: Work[];
  /** Fires on Ctrl-C, and when the engine or the Lease is lost. While cleaning up it is a short deadline instead. */
  readonly signal: AbortSignal;
  /** The cluster takes no writes, so the run has neither the Lease nor a journal yet. See `Operation.isEtcdReadOnly`. */
  readonly etcdReadOnly: boolean;
  /** Nothing has been prepared, so the run only finishes the node that was out. */
  readonly beganOutsideWindow: boolean;
  /** Shown live on the step's resource. */
  status(text: string): void;
  /** Stays in the output. */
  warn(text: string): void;
  /** Throws GaveUp at the deadline. An Unreachable thrown by the condition only prolongs the wait. */
  until(timeout: number, condition: Condition, options?: WaitOptions): Promise<void>;
  /** Repeats a call that is safe to repeat until it is answered, by default for as long as `timeouts.boot`. */
  retry<Result>(call: () => Promise<Result>, timeout?: number): Promise<Result>;
  /** Throws unless this run still holds the lock and has not been cancelled. */
  confirmLock(): Promise<void>;
  /** The same, however old the answer is when it comes: for a caller that times it. `view` is what it has just read. */
  renewLock(view?: ClusterView): Promise<void>;
}

/** A run's work on one node. */
export interface Attempt {
  readonly work: Work;
  readonly record: NodeRecord;
  /** An earlier attempt changed the node, so it is never simply put back. */
  readonly inheritsChange: boolean;
  /** Writes the record to the journal. Intent is written before the act, and its result after. */
  save(): Promise<void>;
  /** The context in which the gates judge this node now. */
  gateContext(phase: Phase): GateContext;
  /** Records a postcondition, and throws `detail` if it does not hold. */
  require(name: string, held: boolean, detail?: string): void;
}

/** What a step, a node hook or the runner asks of Kubernetes. See `Gate` for both fields. */
export interface NeedsPermissions {
  reads?: Kind[];
  permissions?(context: PermissionContext & { policy: Settings }): Rule[];
}

/** Looks before it acts, so that it is safe to run again. It fails by throwing. */
export interface Step extends NeedsPermissions {
  /** The type of its resource, such as `Drain`. */
  name: string;
  /** It is in the list only so that resource names are stable. */
  isSkipped?(work: Work): boolean;
  perform(run: Run, attempt: Attempt): Promise<void>;
}

/** One of the operator's own commands, run by `@pulumi/command`. If it fails, so does the attempt. */
export interface ShellStep {
  name: string;
  command: string;
  /** Goes into the stack's state, so it must hold no secret and no address. */
  environment?: Record<string, string>;
  /** Keeps its output off the terminal. */
  quiet?: boolean;
}

/** Thrown by a step for a clean stop between nodes. */
export class Pause extends Error {}

/** A failure that has nothing to do with what the node runs, so that no rollback is suggested. */
export class NotTheImage extends Error {}

export interface PlanContext {
  /** For work that follows another run of the same update, which will have lifted our cordons. */
  isForecast?: boolean;
  view: ClusterView;
  settings: Settings;
  history: RunRecord[];
  /** The image that the config gives a node of a cluster with no inventory, if any. */
  imageOverride(facts: MachineFacts, version: string): Omit<Target, "version"> | undefined;
}

export interface Planned {
  work: Work[];
  findings: Finding[];
  /** Lines for the plan. */
  notes?: string[];
}

/** One run of a converge. */
export interface Hop {
  /** Names its resources and its record, such as `talos-v1.13.9`. */
  key: string;
  /** Its `plan` is for the cluster as it is when the hop's turn has come. */
  operation: Operation;
  /** The config as it is for this hop's plan. */
  settings: Settings;
  /** Its plan for the cluster as the earlier hops will leave it. */
  forecast(planContext: PlanContext): Promise<Planned & { view: ClusterView }>;
}

export interface Path {
  hops: Hop[];
  /** The hops of the same converge that earlier updates have done, each with its nodes. */
  done: { key: string; operation: Operation; work: Work[] }[];
  findings: Finding[];
}

export interface Operation {
  name: OperationName;
  /** The type of a node's resource, such as `NodeUpgrade`. */
  componentType: string;
  /** Only reads. Lists the selected nodes in order, with whatever it alone can see is wrong. */
  plan(planContext: PlanContext): Promise<Planned>;
  /** For an operation that is made of others. Its own `plan` is then used only when no hop is left. */
  path?(planContext: PlanContext): Promise<Path>;
  /**
   * Whether the cluster refuses every write, for a cause that this operation ends. Nobody else can take the Lease or
   * cordon then, so the run needs only that no Lease is live. It takes the lock after the step that ends the cause.
   */
  isEtcdReadOnly?(run: Run): Promise<boolean>;
  /** Whether this work begins with an etcd snapshot. */
  takesSnapshot?(work: Work[]): boolean;
  /** Under the lock, after the snapshot and before the first node. */
  prepare?(run: Run): Promise<void>;
  /** The same list whether or not the node's work is due, so that resource names are stable. */
  steps(settings: Settings, work?: Work): (Step | ShellStep)[];
  /** The operator's command to run when an attempt has failed. */
  afterFailure?(settings: Settings): ShellStep | undefined;
  /** After a failed attempt, whatever it had reached. Must be safe to run twice. */
  cleanUp?(run: Run, attempt: Attempt): Promise<void>;
}

export type RunEvent =
  /** `prepared` follows `started`, unless the run stops in Begin. */
  | { type: "started" | "prepared" | "finished"; run: RunRecord }
  | { type: "step" | "node-finished" | "node-failed"; run: RunRecord; node: NodeRecord };

/** Built-in work around a node's outage, such as silences and fences. Every part must be safe to run again. */
export interface NodeHook extends NeedsPermissions {
  name: string;
  /** At the start of a run: undo what an interrupted one left, other than for nodes that will now resume. */
  onRunStart?(run: Run): Promise<void>;
  beforeDrain?(run: Run, attempt: Attempt): Promise<void>;
  afterDrain?(run: Run, attempt: Attempt): Promise<void>;
  beforeReboot?(run: Run, attempt: Attempt): Promise<void>;
  afterUncordon?(run: Run, attempt: Attempt): Promise<void>;
  /** On each poll while the run waits for pods to leave or for gates to clear. Must be cheap when idle. */
  onPoll?(run: Run, view: ClusterView): Promise<void>;
  /** When the node is done, or its attempt has failed. */
  release?(run: Run, attempt: Attempt): Promise<void>;
  /** In place of `release`, when the run ends and leaves the node off. */
  keep?(run: Run, attempt: Attempt): Promise<void>;
  /** Must not throw. */
  notify?(run: Run, event: RunEvent): Promise<void>;
}

/** Whether an earlier attempt has already made the change, so that nothing disruptive is left to do. */
export type IsDone = (run: Run, attempt: Attempt) => Promise<boolean>;

/** The operator's own hooks, as steps. */
export function shellHooksOf({ hooks }: Settings): Partial<Record<keyof Settings["hooks"], ShellStep>> {
  return Object.fromEntries(
    Object.entries(hooks).flatMap(([name, command]) => (command ? [[name, { name, command }]] : [])),
  );
}
