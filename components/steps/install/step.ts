// The step that upgrade and rollback share: get the node onto its target image.
import type { MachineFacts, Target } from "../../../cluster/machines/machine";
import { listSome } from "../../../cluster/util/text";
import { isUpgrade, traitsOf } from "../../../gates/framework/operations";
import { install, switchSlot } from "../../disruption";
import { describeNode, observe } from "../../framework/observe";
import type { Attempt, IsDone, Run, Step } from "../../framework/step";
import { lastUpgrades, type NodeCommand } from "../../record/schema";
import { hasItsConfig, requireConfig } from "../machine-config/stage";
import {
  isInDoubt,
  isOutstanding,
  isStaged,
  mayNotLoadConfig,
  mayToggle,
  type NextBoot,
  unprovenUpgrade,
} from "./boot-slots";
import { imageFor, runsRollbackTarget, runsTarget, shortImage } from "./images";
import { compareKernelArgs, noteKernelArgs } from "./kernel-args";
import { pull } from "./pull";
import { followThrough, judgeCommand, noteReturn, prepareToReboot, rebootNode, send } from "./send";

function targetOf({ work }: Attempt): Target {
  if (!work.target) throw new Error(`${work.node} has no target`);
  return work.target;
}

function runsOwnTarget(attempt: Attempt, facts: MachineFacts): boolean {
  const runs = traitsOf(attempt.record).isRollback ? runsRollbackTarget : runsTarget;
  return runs(facts, targetOf(attempt));
}

export const isOnTarget: IsDone = async (run, attempt) =>
  (await hasItsImage(run, attempt)) && (await hasItsConfig(run, attempt));

const hasItsImage: IsDone = async (run, attempt) => {
  const { record } = attempt;
  const facts = await describeNode(run, record.node);
  if (isOutstanding(record, facts) || !runsOwnTarget(attempt, facts)) return false;
  if (!traitsOf(record).isRollback) return true;
  // An upgrade is undone only when the next boot will run the old image too.
  const known = [lastUpgrades(run.history).get(record.node), facts, await nextBootOf(run, record.node)] as const;
  return !isStaged(...known) && !isInDoubt(...known);
};

/** A Flatcar slot that was never marked good would also switch, but only by falling back. */
async function nextBootOf(run: Run, node: string): Promise<NextBoot> {
  const machine = run.cluster.machine(node);
  const next = await run.retry(() => machine.nextBoot());
  if (machine.kind !== "flatcar") return next;
  return next?.switches && !(await run.retry(() => machine.bootConfirmed())) ? { ...next, switches: false } : next;
}

/** Sees an earlier run's call through to a new boot, after which the node's state is plain again. */
async function settleEarlierCall(run: Run, attempt: Attempt): Promise<void> {
  const { record } = attempt;
  const facts = await describeNode(run, record.node);
  if (record.command && isOutstanding(record, facts)) return followThrough(run, attempt, record.command);
  if (!traitsOf(record).isRollback) return;
  if (!isInDoubt(lastUpgrades(run.history).get(record.node), facts, await nextBootOf(run, record.node))) return;
  await rebootNode(run, attempt);
}

export function switchImage(name: string): Step {
  return {
    name,
    async perform(run, attempt) {
      const { record } = attempt;
      const target = targetOf(attempt);
      await settleEarlierCall(run, attempt);
      if (!(await hasItsImage(run, attempt))) await bootTarget(run, attempt);
      else if (!(await hasItsConfig(run, attempt))) await rebootNode(run, attempt);

      const facts = await noteReturn(run, attempt);
      const isRight = runsOwnTarget(attempt, facts);
      const installer = record.command?.outcome === "failed" ? `. The installer said: ${lastLine(record.command)}` : "";
      const wrong = `it came back on ${shortImage(facts)}, not ${shortImage(target)}${installer}`;
      attempt.require("runs the target", isRight, isRight ? shortImage(facts) : wrong);
      // Even if it got there by itself, the node has yet to show that the image works.
      if (isUpgrade(record)) record.changed = true;
      if (!record.command?.withoutEffect) judgeCommand(run, attempt);
      await requireConfig(run, attempt);
      await compareKernelArgs(run, attempt);
      run.status(`runs ${facts.version}`);
    },
  };
}

function lastLine({ output = "" }: NodeCommand): string {
  return listSome(output.trim().split("\n").slice(-3));
}

async function noteWayBack(run: Run, attempt: Attempt, facts: MachineFacts): Promise<void> {
  const { record } = attempt;
  const { version, schematic } = facts;
  if (version !== record.before?.version || schematic !== record.before.schematic) {
    record.before = await run.retry(() => observe(run, record.node));
  }
  const image = await run.retry(() => imageFor(run.cluster.machine(record.node), facts, version, targetOf(attempt)));
  record.rollbackPlan = { version, schematic, image };
}

async function bootTarget(run: Run, attempt: Attempt): Promise<void> {
  const { record } = attempt;
  const target = targetOf(attempt);
  await noteKernelArgs(run, attempt);
  const facts = await describeNode(run, record.node);
  const unproven = isUpgrade(record) ? unprovenUpgrade(run.history, record.node, facts) : undefined;
  if (unproven) {
    Object.assign(record, { before: unproven.before, rollbackPlan: unproven.rollbackPlan });
    // This install takes the slot of the image that last worked, so a rollback has to install that again.
    record.notes.otherSlot = "unproven";
  } else {
    await noteWayBack(run, attempt, facts);
  }
  let nextBoot = await nextBootOf(run, record.node);
  let mayBeStaged = nextBoot?.switches ?? false;

  if (
    traitsOf(record).isRollback &&
    mayToggle(run.history, record.node, facts, nextBoot) &&
    !(await needsInstaller(run, record.node))
  ) {
    if (await toggle(run, attempt)) return;
  } else if (traitsOf(record).isRollback && mustUnstage(run, record.node, facts, nextBoot)) {
    await toggle(run, attempt);
    nextBoot = await nextBootOf(run, record.node);
    mayBeStaged = nextBoot?.switches ?? false;
  } else if (nextBoot?.switches && nextBoot.version === target.version) {
    // Someone has installed it already. A second install would delete the running image, the only way back.
    await rebootNode(run, attempt);
    // A default that outlived its image, as on a disk that was flashed anew, leads nowhere and is still there.
    const isStale =
      (await describeNode(run, record.node)).version === facts.version &&
      (await nextBootOf(run, record.node))?.switches;
    if (!isStale) return;
    nextBoot = undefined;
  }
  // Every other node has pulled in its preflight.
  if (traitsOf(record).isRollback || attempt.work.resumes) await pull(run, record.node, target);
  await prepareToReboot(run, attempt, { isSentNext: true });
  // The installer keeps the boot default, so here the other slot will not hold what runs now.
  if (nextBoot?.switches) record.notes.otherSlot = "unknown";
  const isOneOfTwo = run.cluster.members.filter(({ role }) => role === "controlplane").length === 2;
  const command = await send(run, attempt, "install", (bootId) =>
    install(run, attempt, bootId, target, {
      mayBeStaged,
      rebootMode: run.settings.rebootMode,
      mayLoseQuorum: isOneOfTwo && run.settings.outages.controlPlane,
      onProgress: (line) => run.status(`installing: ${line}`),
    }),
  );
  await followThrough(run, attempt, command);
}

/** The config may have changed since the preview, and only an installer checks that its release can load it. */
async function needsInstaller(run: Run, node: string): Promise<boolean> {
  if (run.cluster.machine(node).kind !== "talos") return false;
  return mayNotLoadConfig(lastUpgrades(run.history).get(node), await run.retry(() => observe(run, node)));
}

/** Neither slot has the image to return to, and an install would keep the staged one and delete the running one. */
function mustUnstage(run: Run, node: string, facts: MachineFacts, nextBoot: NextBoot): boolean {
  const upgrade = lastUpgrades(run.history).get(node);
  if (run.cluster.machine(node).kind !== "talos" || !upgrade?.rollbackPlan) return false;
  return isStaged(upgrade, facts, nextBoot) && !runsRollbackTarget(facts, upgrade.rollbackPlan);
}

/** Boots the slot that is not the default. False if that is empty. */
async function toggle(run: Run, attempt: Attempt): Promise<boolean> {
  await prepareToReboot(run, attempt);
  const command = await send(run, attempt, "rollback", async (bootId) =>
    (await switchSlot(run, attempt, bootId))
      ? { outcome: "succeeded", rebootsItself: true }
      : { outcome: "refused", output: "the other boot slot is empty" },
  );
  if (command.outcome === "refused") return false;
  await followThrough(run, attempt, command);
  return true;
}
