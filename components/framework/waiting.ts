import { setTimeout as sleep } from "node:timers/promises";
import type { WatchCache } from "../../cluster/kube/watch-cache";
import type { Cluster } from "../../cluster/machines/cluster";
import { unlessAborted } from "../../cluster/util/deadline";
import { describeError, hasStatus, Unreachable } from "../../cluster/util/errors";
import { formatDuration } from "../../cluster/util/text";
import { ClusterView } from "../../gates/framework/cluster-view";
import type { Settings } from "./settings";

export class GaveUp extends Error {
  constructor(
    timeout: number,
    readonly awaited: string,
  ) {
    super(`gave up after ${formatDuration(timeout)} waiting for ${awaited}`);
  }
}

/** Returns what is still awaited, completing "waiting for ...", or undefined when the wait is over. */
export type Condition = (view: ClusterView) => Promise<string | undefined>;

export interface WaitOptions {
  /**
   * Check once more on lists read afresh, since a watch can lag. For a wait that clears the way for a disruption.
   * A condition given here is used for that last check, and may be one too costly to ask again and again.
   */
  confirm?: true | Condition;
  /** The condition must hold for this many milliseconds without a break. */
  steadyFor?: () => number;
  /** What is awaited meanwhile. By default storage. */
  steady?: string;
}

export interface WaitContext {
  cluster: Cluster;
  cache: Pick<WatchCache, "list" | "afresh" | "once" | "off">;
  signal: AbortSignal;
  /** `left` is the most milliseconds that the wait will go on for, unless its work advances. */
  status(text: string, left?: number): void;
}

/**
 * Polls again whenever something that it has listed changes, and now and then for what cannot be watched.
 * `timeout` counts from the last time that work which a gate measures got further, as a large rebuild takes hours.
 */
export async function until(
  waitContext: WaitContext,
  timeout: number,
  condition: Condition,
  options: WaitOptions = {},
): Promise<void> {
  const { cluster, cache, signal } = waitContext;
  const started = performance.now();
  let advancedAt = started;
  const furthest = new Map<string, number>();
  let steadySince: number | undefined;

  async function awaited(): Promise<string | undefined> {
    const view = new ClusterView(cluster, cache);
    const pending = await condition(view);
    if (hasAdvanced(furthest, view.progress)) advancedAt = performance.now();
    if (pending !== undefined) return pending;
    steadySince ??= performance.now();
    const steadyFor = options.steadyFor?.() ?? 0;
    if (performance.now() - steadySince < steadyFor) return STEADY;
    return (options.confirm === true ? condition : options.confirm)?.(new ClusterView(cluster, cache.afresh()));
  }

  for (;;) {
    signal.throwIfAborted();
    const change = new AbortController();
    const onChange = (): void => change.abort();
    cache.once("change", onChange);
    try {
      const pending = await unlessAborted(awaited().catch(asPending), signal);
      if (pending === undefined) return;
      const elapsed = performance.now() - started;
      if (pending !== STEADY) {
        steadySince = undefined;
        if (performance.now() - advancedAt >= timeout) throw new GaveUp(timeout, pending);
      }
      const left =
        pending === STEADY
          ? (options.steadyFor?.() ?? 0) - (performance.now() - (steadySince ?? 0))
          : timeout - (performance.now() - advancedAt);
      waitContext.status(`waiting for ${(pending === STEADY && options.steady) || pending}`, left);
      // Short waits are answered at once; long ones go easy on the cluster.
      await sleep(Math.min(1_000, 20 + elapsed / 40), undefined, { signal }).catch(() => undefined);
      const wake = AbortSignal.any([signal, change.signal]);
      await sleep(Math.min(1_000, 100 + elapsed / 20), undefined, { signal: wake }).catch(() => undefined);
    } finally {
      cache.off("change", onChange);
    }
  }
}

/** Only a new high counts, so work that fails and starts over does not keep a wait alive. Updates `furthest`. */
function hasAdvanced(furthest: Map<string, number>, progress: Map<string, number>): boolean {
  const isFurther = [...progress].some(([work, done]) => done > (furthest.get(work) ?? done));
  for (const [work, done] of progress) furthest.set(work, Math.max(done, furthest.get(work) ?? done));
  return isFurther;
}

const STEADY = "storage to stay healthy";

/** Losing the API or a node is a wait, since the roll itself takes them away. So is losing a race to write. */
function asPending(error: unknown): string {
  if (error instanceof Unreachable || hasStatus(error, 409, 410)) return `an answer: ${describeError(error)}`;
  throw error;
}

/** By the wall clock, which unlike the monotonic one runs on while the computer sleeps. */
export function since(time: number): number {
  return Math.abs(Date.now() - time);
}

/** One look at the watched lists, for what a later check makes sure of or what may lag by a moment. */
export async function glance<Result>(
  run: { until(timeout: number, condition: Condition): Promise<void>; settings: Settings },
  look: (view: ClusterView) => Promise<Result>,
  timeout = run.settings.timeouts.boot,
): Promise<Result> {
  let result: Result | undefined;
  await run.until(timeout, async (view) => void (result = await look(view)));
  return result as Result;
}
