import pLimit from "p-limit";
import { Kube } from "../../cluster/kube/client";
import { type Condition, since } from "../framework/waiting";
import { type Holder, isLeasePath, Lease, LEASE_MS, type Lists, LockLost, readHolder, RENEW_MS } from "./lease";
import type { Progress } from "./progress";

/** Less than it takes another update to start, and so to take the Lease over. */
const TRUSTED_FOR_MS = 2_000;
/** Progress goes with each renewal. One is made for its sake only if none has come for this long. */
const NEWS_WITHIN_MS = 2_000;

/** One run's right to change the cluster. It renews the Lease, and notices when that is lost. */
export class Lock {
  private readonly loss = new AbortController();
  /** Fires when another run has taken the Lease, or could have. */
  readonly lost: AbortSignal = this.loss.signal;
  private readonly lease: Lease;
  private readonly oneWriter = pLimit(1);
  private renewals?: NodeJS.Timeout;
  private lastTick = Date.now();
  private confirmedAt = 0;
  private isReleased = false;
  private news?: string;
  private newsTimer?: NodeJS.Timeout;

  constructor(
    private readonly kube: Kube,
    private readonly stack: string,
    private readonly stackId: string,
    private readonly watched: Lists,
  ) {
    this.lease = new Lease(kube, stack, stackId);
  }

  get isHeld(): boolean {
    return this.renewals !== undefined && !this.lost.aborted;
  }

  /** A condition that holds once it has taken the Lease. */
  untilTaken(): Condition {
    return this.untilNoHolder(() => this.lease.take());
  }

  /** A condition that holds once no other stack has a live Lease. It writes nothing. */
  untilFree(): Condition {
    return this.untilNoHolder(async () => {
      const holder = await readHolder(this.kube);
      return holder?.expired || holder?.stackId === this.stackId ? undefined : holder;
    });
  }

  startRenewing(): void {
    this.lastTick = Date.now();
    // A renewal that gets no answer is made up for by the next one, and by `confirmLock` before any disruption.
    this.renewals = setInterval(() => void this.renew().catch(() => undefined), RENEW_MS).unref();
  }

  async renew(lists = this.watched): Promise<void> {
    this.noticeSuspension();
    const askedAt = (this.lastTick = Date.now());
    this.cancelNewsTimer();
    await this.noticingLoss(this.oneWriter(() => this.lease.renew(lists, this.news)));
    this.confirmedAt = askedAt;
  }

  publish(progress: Progress): void {
    const news = JSON.stringify(progress);
    if (news === this.news) return;
    this.news = news;
    if (this.isHeld && !this.isReleased)
      this.newsTimer ??= setTimeout(() => void this.renew().catch(() => undefined), NEWS_WITHIN_MS).unref();
  }

  /** A run that has lost its Lease writes nothing. The writes to the Lease itself are conditional. */
  async requireForWrite(path: string): Promise<void> {
    this.noticeSuspension();
    this.lost.throwIfAborted();
    if (isLeasePath(path) || since(this.confirmedAt) <= TRUSTED_FOR_MS) return;
    this.confirmedAt = await this.noticingLoss(askUntilRecent(() => this.lease.confirm()));
  }

  /** A laptop that slept knows nothing of what happened meanwhile, even if nobody took the Lease. */
  noticeSuspension(): void {
    if (this.renewals === undefined || Date.now() - this.lastTick <= LEASE_MS) return;
    this.loss.abort(new LockLost("this process was suspended until its Lease ran out"));
    this.lost.throwIfAborted();
  }

  /** Safe to repeat. */
  release(): Promise<void> {
    clearInterval(this.renewals);
    this.cancelNewsTimer();
    this.isReleased = true;
    return this.oneWriter(() => this.lease.release());
  }

  close(): void {
    clearInterval(this.renewals);
    this.cancelNewsTimer();
    this.renewals = undefined;
  }

  private cancelNewsTimer(): void {
    clearTimeout(this.newsTimer);
    this.newsTimer = undefined;
  }

  private untilNoHolder(findHolder: () => Promise<Holder | undefined>): Condition {
    let first: Holder | undefined;
    return async () => {
      const holder = await findHolder();
      if (!holder) return undefined;
      // A stack of this name may be this one before it lost its state. One that renews the Lease is alive.
      const maybeDead = holder.stack === this.stack && holder.renewedAt === (first ??= holder).renewedAt;
      if (maybeDead) return `the Lease to expire; it is held by ${holder.description}`;
      throw new Error(`another roll is running: the Lease is held by ${holder.description}`);
    };
  }

  private noticingLoss<Result>(call: Promise<Result>): Promise<Result> {
    return call.catch((error: unknown) => {
      if (error instanceof LockLost) this.loss.abort(error);
      throw error;
    });
  }
}

/**
 * An answer that was slow, or that the computer slept on, says nothing of now. The limit doubles, so that a slow
 * cluster gets through. Gives the time of the last question.
 */
export async function askUntilRecent(ask: () => Promise<unknown>): Promise<number> {
  for (let limit = TRUSTED_FOR_MS; ; limit *= 2) {
    const askedAt = Date.now();
    await ask();
    if (since(askedAt) <= limit) return askedAt;
  }
}
