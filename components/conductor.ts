import { isDeepStrictEqual } from "node:util";
import pRetry from "p-retry";
import { clusterIdentity, connect } from "../cluster/connect";
import { describeError, Unreachable } from "../cluster/errors";
import { chooseGates } from "../gates/all";
import { ActiveRun, type Supervisor } from "./active-run";
import { beginAttempt } from "./attempt";
import { chores } from "./chores";
import { describeFailure, wrapUpFailure } from "./failure";
import { mergeRuns } from "./history";
import { readJournal, restoreJournal, trimJournal, writeNode, writeRun } from "./journal";
import { operationNamed } from "./operations";
import { unfinishedElsewhere } from "./plan";
import { type ShellResult, summarise, workDone } from "./record";
import { removeLateArrivals, removeLeftovers } from "./repair";
import { settings as settingsSchema } from "./settings";
import type { RunSpec } from "./spec";
import { type Attempt, type Operation, Pause, type RunEvent, type Step, type Work } from "./step";
import { isAlreadyOut } from "./steps/preflight";
import { takeSnapshot } from "./steps/snapshot";
import { whyClosed } from "./windows";

const CLEAN_UP_MS = 150_000;
const CLEAN_UP_WHEN_CANCELLED_MS = 20_000;
const STILL_FROZEN = "in service; the cluster still takes no writes";

export interface Outcome {
  status: "succeeded" | "failed" | "paused";
  message?: string;
}

/** Takes one run from its lock to its closed record, a step at a time. It reports failure as data, and never throws. */
export class Conductor {
  private readonly operation: Operation;
  private attempt?: Attempt;
  private closed = false;
  /** Why the Lease was not given up. */
  private leaseLeftFor?: string;
  /** Whether the journal holds everything that `run.record` does. */
  isJournalled = true;

  constructor(
    readonly run: ActiveRun,
    private readonly spec: RunSpec,
    private readonly supervisor: Supervisor,
  ) {
    this.operation = operationNamed(run.settings.operation);
  }

  static async connect(spec: RunSpec, supervisor: Supervisor): Promise<Conductor> {
    const settings = settingsSchema.parse(spec.config);
    const gates = { ...(await chooseGates(settings)), expected: spec.expectedGates };
    const cluster = await pRetry(() => connect({ ...settings, inventory: spec.inventory, fallback: spec.fallback }), {
      retries: 6,
      shouldRetry: (error) => error instanceof Unreachable,
      signal: supervisor.signal,
    });
    return new Conductor(new ActiveRun(cluster, settings, gates, spec, supervisor), spec, supervisor);
  }

  begin(): Promise<Outcome> {
    const { run } = this;
    const { kube } = run.cluster;
    return this.guarded("Begin", async () => {
      if ((await run.insist(() => clusterIdentity(kube))) !== run.record.cluster) {
        throw new Error("the kubeconfig now leads to another cluster than the one that was surveyed");
      }
      run.frozen = await this.isFrozen();
      await (run.frozen ? run.confirmLock() : run.takeLock());
      await this.openRecord();
      await this.notify({ type: "started", run: run.record });
      if (run.work[0]) await this.prepare(run.work[0]);
      if (!run.frozen) await run.insist(() => writeRun(kube, run.record));
    });
  }

  /** `commands` are the operator's commands that have run since the last step. */
  step(node: string, name: string, commands: ShellResult[]): Promise<Outcome> {
    const { run } = this;
    const now = (): string => run.cluster.kube.now().toISOString();
    return this.guarded(name, async () => {
      this.note(commands);
      const work = run.work.find((candidate) => candidate.node === node);
      const steps = (work ? this.operation.steps(run.settings, work) : []).filter(
        (step): step is Step => "perform" in step,
      );
      const step = steps[this.attempt?.record.steps.length ?? 0];
      // The graph alone cannot keep the order: `pulumi up --target` goes around it.
      if (!work || step?.name !== name || node !== run.record.remaining[0]) {
        throw new Error(`${name} of ${node} was started out of turn. Use paceline:nodes in place of --target.`);
      }
      const attempt = (this.attempt ??= beginAttempt(run, work));
      const timing: (typeof attempt.record.steps)[number] = { name, startedAt: now() };
      attempt.record.steps.push(timing);
      await step.perform(run, attempt);
      timing.finishedAt = now();
      if (run.frozen && !(await this.isFrozen())) {
        run.frozen = false;
        await run.takeLock();
        await this.openRecord();
      }
      await (step === steps.at(-1) ? this.complete(attempt) : attempt.save());
    });
  }

  /** `reason` is given when the program stopped the run for a cause that no step has seen. */
  async finish(commands: ShellResult[], reason?: string, isPause = false): Promise<Outcome> {
    const wasRunning = this.run.record.status === "running";
    const outcome = await this.guarded("Finish", async () => {
      this.note(commands, wasRunning);
      if (!wasRunning) return;
      if (reason) throw isPause ? new Pause(reason) : new Error(reason);
      await removeLateArrivals(this.run);
    });
    await this.close();
    if (this.run.record.status !== "succeeded" || !this.leaseLeftFor) return outcome;
    const message = `the work is done, but the Lease could not be given up: ${this.leaseLeftFor}. Run \`pulumi up\` again.`;
    return { status: "failed", message };
  }

  /** For a cancellation that comes between two steps. */
  async abandon(): Promise<void> {
    await this.guarded("Cancel", () => Promise.resolve());
  }

  /** With the window closed, or closing meanwhile, the run goes on only to finish a node that is out. */
  private async prepare(first: Work): Promise<void> {
    const { run } = this;
    const requireOpen = (): void => {
      const closed = whyClosed(run.settings.windows, run.cluster.kube.now());
      if (closed) throw new Pause(closed);
    };
    try {
      requireOpen();
      if (this.operation.takesSnapshot?.(run.work)) await takeSnapshot(run);
      await this.operation.prepare?.(run);
      // The beforeRun hook comes next.
      requireOpen();
    } catch (error) {
      if (!(error instanceof Pause) || !(await isAlreadyOut(run, first))) throw error;
      run.beganOutsideWindow = true;
    }
  }

  private isFrozen(): Promise<boolean> {
    return this.run.insist(async () => (await this.operation.isFrozen?.(this.run)) ?? false);
  }

  /** A run that began frozen does this again under the lock, since another may have taken its number. */
  private async openRecord(): Promise<void> {
    const { run } = this;
    const { kube } = run.cluster;
    const journal = await run.insist(() => readJournal(kube, run.record.cluster));
    run.history = mergeRuns(journal, this.spec.unjournalled);
    const planned = run.work.map(({ node }) => node);
    if (!isDeepStrictEqual(workDone(run.history, planned), this.spec.workDone)) {
      throw new Error(
        "another run has finished some of these nodes since this one was planned. Run `pulumi up` again.",
      );
    }
    run.record.number = (run.history.at(-1)?.number ?? 0) + 1;
    if (run.frozen) return;
    await run.insist(() => restoreJournal(kube, journal, run.history));
    await run.insist(() => writeRun(kube, run.record));
    for (const node of run.record.nodes) {
      node.run = run.record.number;
      await run.insist(() => writeNode(kube, node));
    }
    await this.adopt();
  }

  private async guarded(step: string, act: () => Promise<void>): Promise<Outcome> {
    if (this.closed) return { status: "failed", message: `the run has ended: ${this.run.record.reason}` };
    try {
      this.supervisor.signal.throwIfAborted();
      await act();
      return { status: "succeeded" };
    } catch (error) {
      return this.stop(step, error);
    }
  }

  private async stop(step: string, error: unknown): Promise<Outcome> {
    const { run, attempt } = this;
    const isCancelled = this.supervisor.signal.aborted;
    const reason = describeError(isCancelled ? this.supervisor.signal.reason : error);
    const status = isCancelled ? "interrupted" : error instanceof Pause ? "paused" : "failed";
    if (run.record.status === "running") Object.assign(run.record, { status, reason });
    await run.cleanUpWithin(isCancelled ? CLEAN_UP_WHEN_CANCELLED_MS : CLEAN_UP_MS);

    let message = reason;
    if (attempt) {
      this.attempt = undefined;
      const state = run.frozen ? STILL_FROZEN : await wrapUpFailure(run, attempt, this.operation);
      const failure = status === "paused" ? undefined : { step, reason, state };
      Object.assign(attempt.record, { status, failure, finishedAt: run.cluster.kube.now().toISOString() });
      await this.journal(() => attempt.save());
      if (failure) {
        message = describeFailure(attempt.record);
        // A cancelled update ends before the program can show the step's result.
        if (isCancelled) run.warn(message);
        await this.notify({ type: "node-failed", run: run.record, node: attempt.record });
      }
    }
    // After a cancellation the engine starts no further step.
    if (isCancelled) await this.close();
    return { status: status === "paused" ? status : "failed", message };
  }

  private async complete(attempt: Attempt): Promise<void> {
    const { run } = this;
    const { record } = attempt;
    for (const chore of chores) await chore.release?.(run, attempt);
    record.status = record.exception ? "accepted with exception" : "succeeded";
    record.finishedAt = run.cluster.kube.now().toISOString();
    record.unfinished = false;
    delete record.workloads;
    await attempt.save();
    this.attempt = undefined;
    run.record.remaining.shift();
    await this.notify({ type: "node-finished", run: run.record, node: record });
  }

  private async close(): Promise<void> {
    if (this.closed) return;
    this.closed = true;
    const { run } = this;
    const { record, cluster } = run;
    if (!this.supervisor.signal.aborted)
      await run.cleanUpWithin(this.isJournalled ? CLEAN_UP_MS : CLEAN_UP_WHEN_CANCELLED_MS);
    if (record.status === "running") record.status = "succeeded";
    record.finishedAt = cluster.kube.now().toISOString();
    record.summary = summarise(record.nodes);
    if (record.number > 0) {
      await this.journal(async () => {
        await run.insist(() => writeRun(cluster.kube, record));
        const history = [...run.history, record];
        // Entries may have been deleted while the run went on.
        await run.insist(async () =>
          restoreJournal(cluster.kube, await readJournal(cluster.kube, record.cluster), history),
        );
        await run.insist(() => trimJournal(cluster.kube, history));
      });
      await this.notify({ type: "finished", run: record });
    }
    if (run.holdsLock) {
      await run.releaseLock().catch((error: unknown) => {
        this.leaseLeftFor = describeError(error);
        run.warn(`the Lease is left to expire: ${this.leaseLeftFor}`);
      });
    } else if (!run.frozen) {
      this.leaseLeftFor = "this run had lost it";
    }
    run.close();
  }

  /** Closes the records of runs that died, and clears away what they left. */
  private async adopt(): Promise<void> {
    const { run } = this;
    const { kube } = run.cluster;
    for (const earlier of run.history.filter(({ status }) => status === "running")) {
      for (const node of earlier.nodes.filter(({ status }) => status === "running")) {
        node.status = "interrupted";
        await run.insist(() => writeNode(kube, node));
      }
      const done = earlier.nodes.filter(({ status }) => status !== "interrupted").map(({ node }) => node);
      const remaining = earlier.remaining.filter((node) => !done.includes(node));
      Object.assign(earlier, { status: "interrupted", summary: summarise(earlier.nodes), remaining });
      await run.insist(() => writeRun(kube, earlier));
    }
    await removeLeftovers(run);
    for (const chore of chores) await chore.adopt?.(run);

    if (unfinishedElsewhere(run.cluster, run.settings, run.history, run.work).length > 0) {
      throw new Error("another run left a node unfinished after this one was planned. Run `pulumi up` again.");
    }
  }

  /** Their output may hold secrets that we do not know of, so it is shown but never recorded. */
  private note(commands: ShellResult[], mayStop = true): void {
    this.run.record.commands.push(...commands.map(({ name, exitCode }) => ({ name, exitCode })));
    const failed = commands.find(({ exitCode }) => exitCode !== 0);
    if (failed?.output) this.run.warn(`${failed.name} printed:\n${failed.output.slice(-500)}`);
    if (failed && mayStop) throw new Error(`${failed.name} exited with ${failed.exitCode}`);
  }

  /** Once the lock is another run's, so is the journal. */
  private async journal(write: () => Promise<void>): Promise<void> {
    try {
      if (this.run.frozen) throw new Error("the cluster took no writes");
      if (!this.run.holdsLock) throw new Error("the lock was lost");
      await write();
    } catch (error) {
      this.isJournalled = false;
      this.run.warn(`the journal is behind, so the stack's outputs have this run's end: ${describeError(error)}`);
    }
  }

  private async notify(event: RunEvent): Promise<void> {
    for (const chore of chores) await chore.notify?.(this.run, event);
  }
}
