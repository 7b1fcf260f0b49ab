// The step that upgrade and rollback share: get the node onto its target image.
import type { Machine, Target } from "../../cluster/machine";
import { listSome } from "../../cluster/values";
import { isInDoubt, isOutstanding, isStaged, mayToggle, type NextBoot } from "../operations/boot-slots";
import { pull } from "../operations/prepare";
import { imageFor, runsTarget, shortImage } from "../operations/images";
import { changedBy, type NodeCommand } from "../record";
import type { Attempt, Run, Step } from "../step";
import { type CallResult, followThrough, judgeCommand, noteReturn, prepareToReboot, rebootNode, send } from "./change";
import { describeNode, observe } from "./observe";
import type { IsDone } from "./preflight";

function targetOf({ work }: Attempt): Target {
  if (!work.target) throw new Error(`${work.node} has no target`);
  return work.target;
}

export const isOnTarget: IsDone = async (run, attempt) => {
  const { record } = attempt;
  const facts = await describeNode(run, record.node);
  if (isOutstanding(record, facts) || !runsTarget(facts, targetOf(attempt), record.operation)) return false;
  if (record.operation !== "rollback") return true;
  // An upgrade is undone only when the next boot will run the old image too.
  const known = [
    changedBy("upgrade", run.history).get(record.node),
    facts,
    await nextBootOf(run, record.node),
  ] as const;
  return !isStaged(...known) && !isInDoubt(...known);
};

/** A Flatcar slot that was never marked good would also switch, but only by falling back. */
async function nextBootOf(run: Run, node: string): Promise<NextBoot> {
  const machine = run.cluster.machine(node);
  const next = await run.insist(() => machine.nextBoot());
  return next?.switches && !(await run.insist(() => machine.bootConfirmed())) ? { ...next, switches: false } : next;
}

/** Sees an earlier run's call through to a new boot, after which the node's state is plain again. */
async function settleEarlierCall(run: Run, attempt: Attempt): Promise<void> {
  const { record } = attempt;
  const facts = await describeNode(run, record.node);
  if (record.command && isOutstanding(record, facts)) return followThrough(run, attempt, record.command);
  if (record.operation !== "rollback") return;
  if (!isInDoubt(changedBy("upgrade", run.history).get(record.node), facts, await nextBootOf(run, record.node))) return;
  await rebootNode(run, attempt);
}

export function switchImage(name: string): Step {
  return {
    name,
    async perform(run, attempt) {
      const { record } = attempt;
      const target = targetOf(attempt);
      await settleEarlierCall(run, attempt);
      if (!(await isOnTarget(run, attempt))) await bootTarget(run, attempt);

      const facts = await noteReturn(run, attempt);
      const isRight = runsTarget(facts, target, record.operation);
      const installer = record.command?.outcome === "failed" ? `. The installer said: ${lastLine(record.command)}` : "";
      const wrong = `it came back on ${shortImage(facts)}, not ${shortImage(target)}${installer}`;
      attempt.require("runs the target", isRight, isRight ? shortImage(facts) : wrong);
      if (!record.command?.withoutEffect) judgeCommand(run, attempt);
      run.status(`runs ${facts.version}`);
    },
  };
}

function lastLine({ output = "" }: NodeCommand): string {
  return listSome(output.trim().split("\n").slice(-3));
}

async function bootTarget(run: Run, attempt: Attempt): Promise<void> {
  const { record } = attempt;
  const target = targetOf(attempt);
  const machine = run.cluster.machine(record.node);
  const facts = await describeNode(run, record.node);
  if (facts.version !== record.before?.version || facts.schematic !== record.before.schematic) {
    record.before = await run.insist(() => observe(run, record.node));
  }
  const { version, schematic } = facts;
  record.rollbackPlan = {
    version,
    schematic,
    image: await run.insist(() => imageFor(machine, facts, version, target)),
  };
  const nextBoot = await nextBootOf(run, record.node);

  if (record.operation === "rollback" && mayToggle(run.history, record.node, facts, nextBoot)) {
    await prepareToReboot(run, attempt);
    const command = await send(run, attempt, "rollback", toggle);
    if (command.outcome !== "refused") return followThrough(run, attempt, command);
  } else if (nextBoot?.switches && nextBoot.version === target.version) {
    // Someone has installed it already. A second install would delete the running image, the only way back.
    return rebootNode(run, attempt);
  }
  // Every other node has had its image since the run began.
  if (record.operation === "rollback" || attempt.work.resumes) await pull(run, record.node, target);
  await prepareToReboot(run, attempt);
  // The installer keeps the boot default, so here the other slot will not hold what runs now.
  if (nextBoot?.switches) record.notes.otherSlot = "unknown";
  const isOneOfTwo = run.cluster.members.filter(({ role }) => role === "controlplane").length === 2;
  run.status(`installing ${target.version}`);
  const command = await send(run, attempt, "install", (node) =>
    node.install(target, {
      rebootMode: run.settings.rebootMode,
      mayLoseQuorum: isOneOfTwo && run.settings.outages.controlPlane,
      // Not the run's signal: an installer cut off halfway is worse than a late Ctrl-C.
      signal: AbortSignal.timeout(run.settings.timeouts.boot),
      onProgress: (line) => run.status(`installing: ${line}`),
    }),
  );
  await followThrough(run, attempt, command);
}

async function toggle(machine: Machine): Promise<CallResult> {
  if (await machine.rollback()) return { outcome: "succeeded", rebootsItself: true };
  return { outcome: "refused", output: "the other boot slot is empty" };
}
