import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import type { Cluster } from "../cluster/cluster";
import { describeError, Unreachable } from "../cluster/errors";
import type { Mirror } from "../cluster/kube/mirror";
import { hasStatus } from "../cluster/kube/transport";
import { formatDuration } from "../cluster/values";
import { Look } from "../gates/look";

export class GaveUp extends Error {
  constructor(
    timeout: number,
    readonly awaited: string,
  ) {
    super(`gave up after ${formatDuration(timeout)} waiting for ${awaited}`);
  }
}

/** Returns what is still awaited, completing "waiting for ...", or undefined when the wait is over. */
export type Condition = (look: Look) => Promise<string | undefined>;

export interface WaitOptions {
  /**
   * Check once more on lists read afresh, since a watch can lag. For a wait that clears the way for a disruption.
   * A condition given here is used for that last check, and may be one too costly to ask again and again.
   */
  confirm?: true | Condition;
  /** The condition must hold for this many milliseconds without a break. */
  steadyFor?: () => number;
}

export interface WaitContext {
  cluster: Cluster;
  mirror: Pick<Mirror, "list" | "once" | "off">;
  signal: AbortSignal;
  status(text: string): void;
}

/**
 * Looks again whenever something that it has listed changes, and now and then for what cannot be watched.
 * `timeout` counts from the last time that work which a gate measures got further, as a large rebuild takes hours.
 */
export async function until(
  context: WaitContext,
  timeout: number,
  condition: Condition,
  options: WaitOptions = {},
): Promise<void> {
  const { cluster, mirror, signal } = context;
  const started = performance.now();
  let advancedAt = started;
  const furthest = new Map<string, number>();
  let steadySince: number | undefined;

  async function awaited(): Promise<string | undefined> {
    const look = new Look(cluster, mirror);
    const pending = await condition(look);
    if (hasAdvanced(furthest, look.progress)) advancedAt = performance.now();
    if (pending !== undefined) return pending;
    steadySince ??= performance.now();
    const steadyFor = options.steadyFor?.() ?? 0;
    if (performance.now() - steadySince < steadyFor) return STEADY;
    return (options.confirm === true ? condition : options.confirm)?.(new Look(cluster));
  }

  for (;;) {
    signal.throwIfAborted();
    const change = new AbortController();
    const onChange = (): void => change.abort();
    mirror.once("change", onChange);
    try {
      const pending = await unlessAborted(awaited().catch(asPending), signal);
      if (pending === undefined) return;
      const elapsed = performance.now() - started;
      if (pending !== STEADY) {
        steadySince = undefined;
        if (performance.now() - advancedAt >= timeout) throw new GaveUp(timeout, pending);
      }
      context.status(`waiting for ${pending}`);
      // Short waits are answered at once; long ones go easy on the cluster.
      await sleep(Math.min(1_000, 20 + elapsed / 40), undefined, { signal }).catch(() => undefined);
      const wake = AbortSignal.any([signal, change.signal]);
      await sleep(Math.min(1_000, 100 + elapsed / 20), undefined, { signal: wake }).catch(() => undefined);
    } finally {
      mirror.off("change", onChange);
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

/** `AbortSignal.any` holds a timeout signal so weakly that Node 20 may collect it before it fires. */
export function withDeadline(signal: AbortSignal, milliseconds: number): AbortSignal {
  const deadline = new AbortController();
  setTimeout(() => deadline.abort(new Error(`no answer within ${formatDuration(milliseconds)}`)), milliseconds).unref();
  return AbortSignal.any([signal, deadline.signal]);
}

export async function unlessAborted<Result>(work: Promise<Result>, signal: AbortSignal): Promise<Result> {
  const settled = new AbortController();
  const aborted = signal.aborted ? Promise.resolve() : once(signal, "abort", { signal: settled.signal });
  try {
    return await Promise.race([work, aborted.then(() => Promise.reject(signal.reason as Error))]);
  } finally {
    settled.abort();
  }
}

/** By the wall clock, which unlike the monotonic one runs on while the computer sleeps. */
export function since(time: number): number {
  return Math.abs(Date.now() - time);
}
