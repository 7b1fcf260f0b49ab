// The calls that reboot a node, or change what it will boot or run.
import type { InstallOptions, InstallResult, Machine, Target } from "../../cluster/machine";
import { upgradeKubernetes as runTalosctl } from "../../cluster/talos/talosctl";
import type { Attempt, Run } from "../step";
import { requireOpenWindow } from "../steps/preflight";
import type { Condition } from "../waiting";
import { aloneAnd, awaitClearance, mayLoseNode } from "./clearance";
import { leftOn, NotEmpty, requireCordoned } from "./eviction";

/** The call was meant for a boot that has ended. */
export class BootChanged extends Error {}

/** Waits until the node may go down, and sends nothing. With `bootId`, it must still be on that boot. */
export async function awaitMayGoDown(run: Run, attempt: Attempt, bootId?: string): Promise<void> {
  const { node } = attempt.work;
  const last: Condition = async (look) => {
    const [, left, running] = await Promise.all([
      requireCordoned(attempt, look),
      leftOn(attempt, look),
      bootId && run.cluster.machine(node).bootId(),
    ]);
    if (running !== bootId) throw new BootChanged(`${node} has rebooted by itself`);
    if (left.length > 0) throw new NotEmpty(node, left);
    return undefined;
  };
  await awaitClearance(run, aloneAnd(run, attempt, { first: mayLoseNode(run, attempt), last }));
}

async function cleared(run: Run, attempt: Attempt, bootId: string): Promise<Machine> {
  await awaitMayGoDown(run, attempt, bootId);
  return run.cluster.machine(attempt.work.node);
}

export async function install(
  run: Run,
  attempt: Attempt,
  bootId: string,
  target: Target,
  options: Omit<InstallOptions, "signal">,
): Promise<InstallResult> {
  const machine = await cleared(run, attempt, bootId);
  run.status(`installing ${target.version}`);
  // Not the run's signal: an installer cut off halfway is worse than a late Ctrl-C.
  return machine.install(target, { ...options, signal: AbortSignal.timeout(run.settings.timeouts.boot) });
}

export async function reboot(run: Run, attempt: Attempt, bootId: string): Promise<void> {
  const machine = await cleared(run, attempt, bootId);
  run.status("rebooting");
  await machine.reboot(run.settings.rebootMode);
}

export async function switchSlot(run: Run, attempt: Attempt, bootId: string): Promise<boolean> {
  return (await cleared(run, attempt, bootId)).rollback();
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
