import { setMaxListeners } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { clusterIdentity } from "../../cluster/connect";
import { daemonSets } from "../../cluster/kube/kinds";
import { WatchCache } from "../../cluster/kube/watch-cache";
import type { Cluster } from "../../cluster/machines/cluster";
import { deadline } from "../../cluster/util/deadline";
import { describeError } from "../../cluster/util/errors";
import { redact } from "../../cluster/util/redaction";
import type { ClusterView } from "../../gates/framework/cluster-view";
import type { GateChoice } from "../../gates/framework/verdicts";
import { pauseIfRequested } from "../framework/pause";
import type { Settings } from "../framework/settings";
import { type Attempt, type Operation, Pause, type Run, type RunEvent, type Work } from "../framework/step";
import { type Condition, until, type WaitOptions } from "../framework/waiting";
import { isAlreadyOut, pauseIfWindowClosed } from "../framework/windows";
import { LEASE_MS, RENEW_MS } from "../lock/lease";
import { askUntilRecent, Lock } from "../lock/lock";
import { nodeHooks } from "../node-hooks";
import { unfinishedElsewhere } from "../plan/findings";
import { writeRun } from "../record/journal";
import { type NodeRecord, type RunRecord, type ShellResult, summarise } from "../record/schema";
import { isOff } from "../record/shutdowns";
import { removeLateArrivals, removeLeftovers } from "../steps/leftovers";
import { pruneSnapshots } from "../steps/prune-snapshots";
import { takeSnapshot } from "../steps/snapshot";
import { writeFailureTimeline } from "../timeline/failure";
import { beginAttempt } from "./attempt";
import type { EngineConnection } from "./engine-connection";
import { describeFailure, type NodeState, wrapUpFailure } from "./failure";
import { LiveStatus } from "./live-status";
import { markInterruptedRuns, newRecord, readHistory, writeClosing, writeOpening } from "./recording";
import type { RunSpec } from "./spec";

const CLEAN_UP_MS = 150_000;
const CLEAN_UP_WHEN_CANCELLED_MS = 20_000;
const IN_FLIGHT_WAIT_MS = 2_000;

export interface Outcome {
  status: "succeeded" | "failed" | "paused";
  message?: string;
}

/**
 * Takes one run from its lock to its closed record, a step at a time. `begin`, `step` and `finish` report failure as
 * data, and never throw. The steps see it as their `Run`.
 */
export class Runner implements Run {
  readonly record: RunRecord;
  readonly work: Work[];
  readonly cache: WatchCache;
  history: RunRecord[] = [];
  signal: AbortSignal;
  etcdReadOnly = false;
  beganOutsideWindow = false;
  /** Whether the journal holds everything that `record` does. */
  isJournalled = true;

  private readonly lock: Lock;
  private readonly live = new LiveStatus(
    (text) => this.engine.status(text),
    (progress) => this.lock.publish(progress),
  );
  private readonly inFlight = new Set<Promise<unknown>>();
  private attempt?: Attempt;
  private isClosed = false;
  /** Why the Lease was not given up. */
  private leaseLeftFor?: string;

  constructor(
    readonly cluster: Cluster,
    readonly settings: Settings,
    readonly gates: GateChoice,
    private readonly operation: Operation,
    private readonly spec: RunSpec,
    private readonly engine: EngineConnection,
  ) {
    this.record = newRecord(settings, spec, cluster.kube.now());
    this.work = spec.work;
    this.cache = new WatchCache(cluster.kube);
    this.lock = new Lock(cluster.kube, spec.stack, spec.stackId, this.cache);
    this.signal = AbortSignal.any([engine.signal, this.lock.lost]);
    setMaxListeners(0, this.signal);
  }

  begin(): Promise<Outcome> {
    const { kube } = this.cluster;
    return this.reportingFailure("Begin", async () => {
      if ((await this.retry(() => clusterIdentity(kube))) !== this.record.cluster) {
        throw new Error("the kubeconfig now leads to another cluster than the one that was planned for");
      }
      this.etcdReadOnly = await this.askIsEtcdReadOnly();
      await (this.etcdReadOnly ? this.confirmLock() : this.takeLock());
      await this.openRecord();
      this.live.enter({ run: this.record.number, step: "Begin" });
      await this.notify({ type: "started", run: this.record });
      if (this.work[0]) await this.prepare(this.work[0]);
      await this.notify({ type: "prepared", run: this.record });
      if (!this.etcdReadOnly) await this.retry(() => writeRun(kube, this.record));
      this.status(`run ${this.record.number} has begun${this.record.snapshot ? ", with an etcd snapshot" : ""}`);
    });
  }

  /** `commands` are the operator's commands that have run since the last step. */
  step(node: string, name: string, commands: ShellResult[]): Promise<Outcome> {
    return this.reportingFailure(name, async () => {
      this.recordCommands(commands);
      const work = this.work.find((candidate) => candidate.node === node);
      const steps = this.operation.steps(this.settings, work).filter((step) => "perform" in step);
      const step = steps[this.attempt?.record.steps.length ?? 0];
      // The graph alone cannot keep the order: `pulumi up --target` goes around it.
      if (!work || step?.name !== name || node !== this.record.remaining[0]) {
        throw new Error(`${name} of ${node} was started out of order. Use paceline:nodes in place of --target.`);
      }
      this.live.enter({ run: this.record.number, node, step: name, staysUp: work.staysUp });
      if (!this.attempt) await pauseIfRequested(this, work);
      const attempt = (this.attempt ??= beginAttempt(this, work));
      const timing: NodeRecord["steps"][number] = { name, startedAt: this.now() };
      attempt.record.steps.push(timing);
      if (!step.isSkipped?.(work)) await this.notify({ type: "step", run: this.record, node: attempt.record });
      await step.perform(this, attempt).catch((error: unknown) => {
        // A shutdown ends with its pause.
        if (error instanceof Pause && isOff(attempt.record)) timing.finishedAt = this.now();
        throw error;
      });
      timing.finishedAt = this.now();
      if (this.etcdReadOnly && !(await this.askIsEtcdReadOnly())) {
        this.etcdReadOnly = false;
        await this.takeLock();
        await this.openRecord();
      }
      await (step === steps.at(-1) ? this.complete(attempt) : attempt.save());
      this.live.finish();
    });
  }

  /** `reason` is given when the program stopped the run for a cause that no step has seen. */
  async finish(commands: ShellResult[], reason?: string, isPause = false): Promise<Outcome> {
    const wasRunning = this.record.status === "running";
    this.live.enter({ run: this.record.number, step: "Finish" });
    const outcome = await this.reportingFailure("Finish", async () => {
      this.recordCommands(commands, wasRunning);
      if (!wasRunning) return;
      if (reason) throw isPause ? new Pause(reason) : new Error(reason);
      await removeLateArrivals(this);
      await pruneSnapshots(this);
    });
    await this.close();
    if (this.record.number > 0) this.status(`run ${this.record.number} is recorded as ${this.record.status}`);
    if (this.record.status !== "succeeded" || !this.leaseLeftFor) return outcome;
    const message = `the work is done, but the Lease could not be given up: ${this.leaseLeftFor}. Run \`pulumi up\` again.`;
    return { status: "failed", message };
  }

  /** For a cancellation that comes between two steps. */
  async abandon(): Promise<void> {
    await this.reportingFailure("Cancel", () => Promise.resolve());
  }

  status(text: string, left?: number): void {
    this.live.say(text, left === undefined ? undefined : new Date(this.cluster.kube.now().getTime() + left));
  }

  warn(text: string): void {
    this.engine.warn(redact(text));
  }

  until(timeout: number, condition: Condition, options?: WaitOptions): Promise<void> {
    const whileAwake: Condition = (view) => {
      this.lock.noticeSuspension();
      return condition(view);
    };
    return until(this, timeout, whileAwake, options);
  }

  async retry<Result>(call: () => Promise<Result>, timeout = this.settings.timeouts.boot): Promise<Result> {
    let result: Result | undefined;
    await this.until(timeout, async () => {
      const pending = call();
      this.inFlight.add(pending);
      result = await pending.finally(() => this.inFlight.delete(pending));
      return undefined;
    });
    return result as Result;
  }

  async confirmLock(): Promise<void> {
    await askUntilRecent(() => this.renewLock());
  }

  async renewLock(view?: ClusterView): Promise<void> {
    if (this.etcdReadOnly) await this.until(LEASE_MS + RENEW_MS, this.lock.untilFree());
    else await this.retry(() => this.lock.renew(view?.hasListed(daemonSets) ? view : undefined));
    await this.engine.confirmAlive();
    this.lock.noticeSuspension();
    this.signal.throwIfAborted();
  }

  private async takeLock(): Promise<void> {
    await this.until(LEASE_MS + RENEW_MS, this.lock.untilTaken());
    this.lock.startRenewing();
    await this.confirmLock();
    this.cluster.kube.transport.beforeWrite = (path) => this.lock.requireForWrite(path);
  }

  private askIsEtcdReadOnly(): Promise<boolean> {
    return this.retry(async () => (await this.operation.isEtcdReadOnly?.(this)) ?? false);
  }

  /** A run that began with etcd read-only does this again under the lock, since another may have taken its number. */
  private async openRecord(): Promise<void> {
    const { journal, history } = await readHistory(this, this.spec);
    this.history = history;
    this.record.number = (history.at(-1)?.number ?? 0) + 1;
    if (this.etcdReadOnly) return;
    await writeOpening(this, journal);
    await markInterruptedRuns(this);
    await removeLeftovers(this);
    for (const hook of nodeHooks) await hook.onRunStart?.(this);
    if (unfinishedElsewhere(this.cluster, this.settings, history, this.work).length > 0) {
      throw new Error("another run left a node unfinished after this one was planned. Run `pulumi up` again.");
    }
  }

  /** With the window closed, or closing meanwhile, the run goes on only to finish a node that is out. */
  private async prepare(first: Work): Promise<void> {
    await pauseIfRequested(this, first);
    try {
      pauseIfWindowClosed(this);
      if (this.operation.takesSnapshot?.(this.work)) await takeSnapshot(this);
      await this.operation.prepare?.(this);
      // The beforeRun hook comes next.
      pauseIfWindowClosed(this);
    } catch (error) {
      if (!(error instanceof Pause) || !(await isAlreadyOut(this, first))) throw error;
      this.beganOutsideWindow = true;
    }
  }

  private async complete(attempt: Attempt): Promise<void> {
    const { record } = attempt;
    for (const hook of nodeHooks) await hook.release?.(this, attempt);
    record.status = record.exception ? "accepted with exception" : "succeeded";
    record.finishedAt = this.now();
    record.unfinished = false;
    delete record.workloads;
    await attempt.save();
    this.attempt = undefined;
    this.record.remaining.shift();
    await this.notify({ type: "node-finished", run: this.record, node: record });
  }

  private async reportingFailure(step: string, act: () => Promise<void>): Promise<Outcome> {
    if (this.isClosed) return { status: "failed", message: `the run has ended: ${this.record.reason}` };
    try {
      this.engine.signal.throwIfAborted();
      await act();
      return { status: "succeeded" };
    } catch (error) {
      return this.stop(step, error);
    }
  }

  private async stop(step: string, error: unknown): Promise<Outcome> {
    const { attempt } = this;
    const isCancelled = this.engine.signal.aborted;
    const reason = describeError(isCancelled ? this.engine.signal.reason : error);
    const status = isCancelled ? "interrupted" : error instanceof Pause ? "paused" : "failed";
    if (this.record.status === "running") Object.assign(this.record, { status, reason });
    await this.cleanUpWithin(isCancelled ? CLEAN_UP_WHEN_CANCELLED_MS : CLEAN_UP_MS);

    let message = reason;
    if (attempt) {
      this.attempt = undefined;
      const state = await this.cleanUpAttempt(attempt);
      const failure = status === "paused" ? undefined : { step, reason, state: state.description };
      Object.assign(attempt.record, { status, failure, finishedAt: this.now() });
      await this.writeIfAble(() => attempt.save());
      if (failure) {
        // A cancelled update ends before the program can show the step's result.
        if (isCancelled) this.warn(describeFailure(attempt.record, state, error));
        await this.notify({ type: "node-failed", run: this.record, node: attempt.record });
        await this.addTimeline(attempt);
        message = describeFailure(attempt.record, state, error);
      }
    }
    // After a cancellation the engine starts no further step.
    if (isCancelled) await this.close();
    return { status: status === "paused" ? status : "failed", message };
  }

  /** Comes last: the node is tidied up, and its failure is journalled and told, however this goes. */
  private async addTimeline(attempt: Attempt): Promise<void> {
    const path = await writeFailureTimeline(this, attempt, this.engine.signal);
    if (!path) return;
    attempt.record.timeline = path;
    if (this.isJournalled) await this.writeIfAble(() => attempt.save());
  }

  private async cleanUpAttempt(attempt: Attempt): Promise<NodeState> {
    if (this.etcdReadOnly) return { description: "in service; the cluster still takes no writes" };
    // A later run may have taken over since the last renewal.
    if (this.lock.isHeld) await this.retry(() => this.lock.renew()).catch(() => undefined);
    if (!this.lock.isHeld) return { description: "not known, since this run no longer holds the lock" };
    return wrapUpFailure(this, attempt, this.operation);
  }

  /** Lets the clean-up go on after a cancellation, for a limited time. */
  private async cleanUpWithin(milliseconds: number): Promise<void> {
    // A call that the cancellation cut short may still land, and must not land after its undoing.
    await Promise.race([Promise.allSettled(this.inFlight), sleep(IN_FLIGHT_WAIT_MS, undefined, { ref: false })]);
    this.signal = deadline(milliseconds, this.lock.lost);
  }

  private async close(): Promise<void> {
    if (this.isClosed) return;
    this.isClosed = true;
    const { record } = this;
    if (!this.engine.signal.aborted)
      await this.cleanUpWithin(this.isJournalled ? CLEAN_UP_MS : CLEAN_UP_WHEN_CANCELLED_MS);
    if (record.status === "running") record.status = "succeeded";
    record.finishedAt = this.now();
    record.summary = summarise(record.nodes);
    if (record.number > 0) {
      await this.writeIfAble(() => writeClosing(this));
      await this.notify({ type: "finished", run: record });
    }
    if (this.lock.isHeld) {
      await this.retry(() => this.lock.release()).catch((error: unknown) => {
        this.leaseLeftFor = describeError(error);
        this.warn(`the Lease is left to expire: ${this.leaseLeftFor}`);
      });
    } else if (!this.etcdReadOnly) {
      this.leaseLeftFor = "this run had lost it";
    }
    this.lock.close();
    this.cache.close();
    this.cluster.close();
  }

  /** Their output may hold secrets that we do not know of, so it is shown but never recorded. */
  private recordCommands(commands: ShellResult[], mayStop = true): void {
    this.record.commands.push(...commands.map(({ name, exitCode }) => ({ name, exitCode })));
    const failed = commands.find(({ exitCode }) => exitCode !== 0);
    if (failed?.output) this.warn(`${failed.name} printed:\n${failed.output.slice(-500)}`);
    if (failed && mayStop) throw new Error(`${failed.name} exited with ${failed.exitCode}`);
  }

  /** Once the lock is another run's, so is the journal. */
  private async writeIfAble(write: () => Promise<void>): Promise<void> {
    try {
      if (this.etcdReadOnly) throw new Error("the cluster took no writes");
      if (!this.lock.isHeld) throw new Error("the lock was lost");
      await write();
    } catch (error) {
      this.isJournalled = false;
      this.warn(`the journal is behind, so the stack's outputs have this run's end: ${describeError(error)}`);
    }
  }

  private async notify(event: RunEvent): Promise<void> {
    for (const hook of nodeHooks) await hook.notify?.(this, event);
  }

  private now(): string {
    return this.cluster.kube.now().toISOString();
  }
}
