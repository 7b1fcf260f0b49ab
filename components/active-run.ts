import { setMaxListeners } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import pLimit from "p-limit";
import type { Cluster } from "../cluster/cluster";
import { Mirror } from "../cluster/kube/mirror";
import { redact } from "../cluster/privacy";
import type { GateChoice } from "../gates/verdicts";
import { type Holder, isLeasePath, LEASE_MS, Lock, LockLost, readHolder, RENEW_MS } from "./lease";
import { FORMAT, type RunRecord } from "./record";
import type { Settings } from "./settings";
import type { RunSpec } from "./spec";
import type { Run, Work } from "./step";
import { type Condition, since, until, type WaitOptions, withDeadline } from "./waiting";

const STRAGGLER_MS = 2_000;
/** Less than it takes another update to start, and so to take the Lease over. */
const TRUSTED_FOR_MS = 2_000;

/** Whoever started the run: the Pulumi engine. */
export interface Supervisor {
  /** Fires when the operator cancels, or the engine dies. */
  readonly signal: AbortSignal;
  /** Throws if the engine has gone. */
  confirmAlive(): Promise<void>;
  status(text: string): void;
  warn(text: string): void;
}

/** What the steps of one run share: its clients, its lock, its record and its ways of waiting. */
export class ActiveRun implements Run {
  readonly record: RunRecord;
  readonly work: Work[];
  readonly mirror: Mirror;
  history: RunRecord[] = [];
  signal: AbortSignal;
  frozen = false;
  beganOutsideWindow = false;

  private readonly lock: Lock;
  private readonly stackId: string;
  private readonly lost = new AbortController();
  private readonly oneWriter = pLimit(1);
  private readonly inFlight = new Set<Promise<unknown>>();
  private renewals?: NodeJS.Timeout;
  private lastTick = Date.now();
  private confirmedAt = 0;

  constructor(
    readonly cluster: Cluster,
    readonly settings: Settings,
    readonly gates: GateChoice,
    spec: RunSpec,
    private readonly supervisor: Supervisor,
  ) {
    this.work = spec.work;
    this.stackId = spec.stackId;
    this.mirror = new Mirror(cluster.kube);
    this.lock = new Lock(cluster.kube, spec.stack, spec.stackId);
    this.signal = AbortSignal.any([supervisor.signal, this.lost.signal]);
    setMaxListeners(0, this.signal);
    const gatesOff = Object.entries(settings.gates).flatMap(([gate, { off }]) => (off ? [[gate, off] as const] : []));
    if (settings.stores.iscsi.skipTrial) gatesOff.push(["trial volume", settings.stores.iscsi.skipTrial]);
    this.record = {
      format: FORMAT,
      number: 0,
      stack: spec.stack,
      cluster: spec.cluster,
      operation: settings.operation,
      request: settings.request,
      status: "running",
      startedAt: cluster.kube.now().toISOString(),
      startedAtLocal: new Date().toISOString(),
      digest: spec.digest,
      approval: spec.approval,
      gatesOff: Object.fromEntries(gatesOff),
      repairs: [],
      commands: [],
      remaining: [...spec.work.map(({ node }) => node), ...spec.deferred],
      summary: [],
      nodes: [],
    };
  }

  get holdsLock(): boolean {
    return this.renewals !== undefined && !this.lost.signal.aborted;
  }

  status(text: string): void {
    this.supervisor.status(redact(text));
  }

  warn(text: string): void {
    this.supervisor.warn(redact(text));
  }

  until(timeout: number, condition: Condition, options?: WaitOptions): Promise<void> {
    const whileAwake: Condition = (look) => {
      this.noticeSuspension();
      return condition(look);
    };
    return until(this, timeout, whileAwake, options);
  }

  async insist<Result>(call: () => Promise<Result>, timeout = this.settings.timeouts.boot): Promise<Result> {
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

  async renewLock(): Promise<void> {
    await (this.frozen ? this.outwait(() => this.findRival()) : this.insist(() => this.renew()));
    await this.supervisor.confirmAlive();
    this.noticeSuspension();
    this.signal.throwIfAborted();
  }

  async takeLock(): Promise<void> {
    await this.outwait(() => this.lock.take());
    this.lastTick = Date.now();
    // A renewal that gets no answer is made up for by the next one, and by `confirmLock` before any disruption.
    this.renewals = setInterval(() => void this.renew().catch(() => undefined), RENEW_MS).unref();
    await this.confirmLock();
    this.cluster.kube.transport.beforeWrite = (path) => this.mayWrite(path);
  }

  /** Lets the clean-up go on after a cancellation, for a limited time. */
  async cleanUpWithin(milliseconds: number): Promise<void> {
    // A call that the cancellation cut short may still land, and must not land after its undoing.
    await Promise.race([Promise.allSettled(this.inFlight), sleep(STRAGGLER_MS, undefined, { ref: false })]);
    this.signal = withDeadline(this.lost.signal, milliseconds);
  }

  /** Asks the cluster, since a later run may have taken over between two renewals. */
  async stillHoldsLock(): Promise<boolean> {
    if (this.holdsLock) await this.insist(() => this.renew()).catch(() => undefined);
    return this.holdsLock;
  }

  async releaseLock(): Promise<void> {
    clearInterval(this.renewals);
    await this.insist(() => this.oneWriter(() => this.lock.release()));
  }

  close(): void {
    clearInterval(this.renewals);
    this.renewals = undefined;
    this.mirror.close();
    this.cluster.close();
  }

  private async findRival(): Promise<Holder | undefined> {
    const holder = await readHolder(this.cluster.kube);
    return holder?.expired || holder?.stackId === this.stackId ? undefined : holder;
  }

  private outwait(findHolder: () => Promise<Holder | undefined>): Promise<void> {
    let first: Holder | undefined;
    return this.until(LEASE_MS + RENEW_MS, async () => {
      const holder = await findHolder();
      if (!holder) return undefined;
      // A stack of this name may be this one before it lost its state. One that renews the Lease is alive.
      const maybeDead = holder.stack === this.record.stack && holder.renewedAt === (first ??= holder).renewedAt;
      if (maybeDead) return `the Lease to expire; it is held by ${holder.description}`;
      throw new Error(`another roll is running: the Lease is held by ${holder.description}`);
    });
  }

  private async renew(): Promise<void> {
    try {
      this.noticeSuspension();
      this.lastTick = Date.now();
      const askedAt = Date.now();
      await this.oneWriter(() => this.lock.renew());
      this.confirmedAt = askedAt;
    } catch (error) {
      if (error instanceof LockLost) this.lost.abort(error);
      throw error;
    }
  }

  /** A run that has lost its Lease writes nothing. The writes to the Lease itself are conditional. */
  private async mayWrite(path: string): Promise<void> {
    this.noticeSuspension();
    this.lost.signal.throwIfAborted();
    if (isLeasePath(path) || since(this.confirmedAt) <= TRUSTED_FOR_MS) return;
    this.confirmedAt = await askUntilRecent(() => this.lock.confirm()).catch((error: unknown) => {
      if (error instanceof LockLost) this.lost.abort(error);
      throw error;
    });
  }

  /** A laptop that slept knows nothing of what happened meanwhile, even if nobody took the Lease. */
  private noticeSuspension(): void {
    if (this.renewals === undefined || Date.now() - this.lastTick <= LEASE_MS) return;
    this.lost.abort(new LockLost("this process was suspended until its Lease ran out"));
    this.lost.signal.throwIfAborted();
  }
}

/**
 * An answer that was slow, or that the computer slept on, says nothing of now. The limit doubles, so that a slow
 * cluster gets through. Gives the time of the last question.
 */
async function askUntilRecent(ask: () => Promise<unknown>): Promise<number> {
  for (let limit = TRUSTED_FOR_MS; ; limit *= 2) {
    const askedAt = Date.now();
    await ask();
    if (since(askedAt) <= limit) return askedAt;
  }
}
