// The calls that reboot a node or power it off, or change what it will boot or run.
import type { InstallOptions, InstallResult, Target } from "../../cluster/machines/machine";
import { upgradeKubernetes as runTalosctl } from "../../cluster/talos/talosctl";
import { deadline } from "../../cluster/util/deadline";
import type { Attempt, Run } from "../framework/step";
import type { Condition } from "../framework/waiting";
import { requireOpenWindow } from "../framework/windows";
import { aloneAnd, awaitClearance, awaitOnWatches, clearToSend, type Demands, mayLoseNode } from "./clearance";
import { leftOn, NotEmpty, requireCordoned } from "./eviction";

/** The call was meant for a boot that has ended. */
export class BootChanged extends Error {}

/** With `bootId`, the node must still be on that boot. */
function beforeGoingDown(run: Run, attempt: Attempt, bootId?: string, alsoLast?: Condition): Demands {
  const { node } = attempt.work;
  const last: Condition = async (view) => {
    const [, left, running, awaited] = await Promise.all([
      requireCordoned(attempt, view),
      leftOn(attempt, view),
      bootId && run.cluster.machine(node).bootId(),
      alsoLast?.(view),
    ]);
    if (running !== bootId) throw new BootChanged(`${node} has rebooted by itself`);
    if (left.length > 0) throw new NotEmpty(node, left);
    return awaited;
  };
  return aloneAnd(run, attempt, { first: mayLoseNode(run, attempt), last, isLikely: bootId !== undefined });
}

/** Sends nothing. */
export async function awaitMayGoDown(run: Run, attempt: Attempt): Promise<void> {
  await awaitClearance(run, beforeGoingDown(run, attempt));
}

/** Waits out what would hold up the next clearance, and is none itself. */
export function awaitCalm(run: Run, attempt: Attempt): Promise<void> {
  return awaitOnWatches(run, beforeGoingDown(run, attempt));
}

/** `mayBeStaged` says that the boot default is already known not to be the running image. */
export async function install(
  run: Run,
  attempt: Attempt,
  bootId: string,
  target: Target,
  { mayBeStaged, ...options }: Omit<InstallOptions, "signal"> & { mayBeStaged: boolean },
): Promise<InstallResult> {
  const { node } = attempt.work;
  const machine = run.cluster.machine(node);
  const keepsRunningImage = async (): Promise<undefined> => {
    if (machine.kind === "talos" && !mayBeStaged && (await machine.nextBoot())?.switches)
      throw new Error(`another image has just been installed on ${node}, so an install would delete the running one`);
  };
  const beforeSend = await clearToSend(run, beforeGoingDown(run, attempt, bootId, keepsRunningImage));
  run.status(`installing ${target.version}`);
  // Not the run's signal: an installer cut off halfway is worse than a late Ctrl-C.
  return machine.install(target, { ...options, beforeSend, signal: deadline(run.settings.timeouts.boot) });
}

export async function reboot(run: Run, attempt: Attempt, bootId: string): Promise<void> {
  const beforeSend = await clearToSend(run, beforeGoingDown(run, attempt, bootId));
  run.status("rebooting");
  await run.cluster.machine(attempt.work.node).reboot(run.settings.rebootMode, beforeSend);
}

export async function shutDown(run: Run, attempt: Attempt, bootId: string): Promise<void> {
  const beforeSend = await clearToSend(run, beforeGoingDown(run, attempt, bootId));
  run.status("powering off");
  await run.cluster.machine(attempt.work.node).shutdown(beforeSend);
}

export async function switchSlot(run: Run, attempt: Attempt, bootId: string): Promise<boolean> {
  const beforeSend = await clearToSend(run, beforeGoingDown(run, attempt, bootId));
  return run.cluster.machine(attempt.work.node).rollback(beforeSend);
}

/** Sends nothing. */
export async function awaitMayUpgradeKubernetes(run: Run, attempt: Attempt): Promise<void> {
  const last = (): Promise<undefined> => requireOpenWindow(run, attempt);
  await awaitClearance(run, aloneAnd(run, attempt, { first: mayLoseNode(run, attempt), last }));
}

/** `request` is asked for once the way is clear. */
export async function upgradeKubernetes(
  run: Run,
  attempt: Attempt,
  request: () => Parameters<typeof runTalosctl>[0],
): ReturnType<typeof runTalosctl> {
  await awaitMayUpgradeKubernetes(run, attempt);
  return runTalosctl(request());
}
