import { setMaxListeners } from "node:events";
import { setTimeout as delay } from "node:timers/promises";

/** Timers and background work that end together: with the lab, a node's boot or a pod. */
export class Lifetime {
  private readonly controller = new AbortController();
  readonly signal = this.controller.signal;

  constructor(private readonly onError: (error: unknown) => void) {
    setMaxListeners(0, this.signal);
  }

  get ended(): boolean {
    return this.signal.aborted;
  }

  end(): void {
    this.controller.abort();
  }

  child(): Lifetime {
    const child = new Lifetime(this.onError);
    if (this.ended) child.end();
    else this.signal.addEventListener("abort", () => child.end(), { signal: child.signal });
    return child;
  }

  /** Rejects when the lifetime ends, which `background` takes as a normal end. */
  sleep(milliseconds: number): Promise<void> {
    return delay(milliseconds, undefined, { signal: this.signal });
  }

  /** Never rejects: a failure is reported, unless the lifetime has ended. */
  async background(work: () => unknown): Promise<void> {
    try {
      await work();
    } catch (error) {
      if (!this.ended) this.onError(error);
    }
  }

  after(milliseconds: number, work: () => unknown): void {
    void this.background(() => this.sleep(milliseconds).then(work));
  }

  async until(what: string, holds: () => unknown, milliseconds = 120_000): Promise<void> {
    const deadline = Date.now() + milliseconds;
    while (!(await holds())) {
      if (Date.now() > deadline) throw new Error(`The lab timed out waiting for ${what}.`);
      await this.sleep(25);
    }
  }

  /** A trigger for `work`. Triggers that arrive together are served by one run, and runs never overlap. */
  reconciler(work: () => unknown): () => void {
    let isDue = false;
    let isRunning = false;
    let restUntil = 0;
    const drain = async () => {
      while (isDue) {
        await this.sleep(Math.max(5, restUntil - Date.now()));
        isDue = false;
        const start = Date.now();
        const run = this.background(work);
        // Work that keeps the processor busy is spaced out, so that a large lab still answers.
        restUntil = Date.now() + 3 * (Date.now() - start);
        await run;
      }
      isRunning = false;
    };
    return () => {
      isDue = true;
      if (isRunning) return;
      isRunning = true;
      void this.background(drain);
    };
  }
}

/** Runs `work` on every item, a few at a time. */
export async function inParallel<Item>(items: Iterable<Item>, work: (item: Item) => Promise<unknown>): Promise<void> {
  const queue = [...items].values();
  const worker = async () => {
    for (const item of queue) await work(item);
  };
  await Promise.all(Array.from({ length: 12 }, worker));
}
