// The step that upgrade and rollback share: get the node onto its target image.
import type { Machine, MachineFacts, Target } from "../../cluster/machine";
import { listSome } from "../../cluster/values";
import { imageFor, runsTarget, shortImage } from "../operations/images";
import { changedBy, type NodeCommand } from "../record";
import type { Attempt, Run, Step } from "../step";
import {
  type CallResult,
  followThrough,
  isOutstanding,
  judgeCommand,
  noteReturn,
  prepareToReboot,
  send,
} from "./change";
import { describeNode, observe } from "./observe";
import type { IsDone } from "./preflight";

function targetOf({ work }: Attempt): Target {
  if (!work.target) throw new Error(`${work.node} has no target`);
  return work.target;
}

export const isOnTarget: IsDone = async (run, attempt) => {
  const { node, operation, command, resumes } = attempt.record;
  const facts = await describeNode(run, node);
  if (isOutstanding(attempt, facts) || !runsTarget(facts, targetOf(attempt), operation)) return false;
  // An upgrade that was installed and never booted is undone only when the boot default is the old image again.
  const mayBeStaged = operation === "rollback" && !command && resumes !== undefined;
  return !mayBeStaged || !(await run.insist(() => run.cluster.machine(node).nextBoot()))?.switches;
};

export function switchImage(name: string): Step {
  return {
    name,
    async perform(run, attempt) {
      const { record } = attempt;
      const target = targetOf(attempt);
      const inherited = record.command;
      if (inherited && isOutstanding(attempt, await describeNode(run, record.node))) {
        await followThrough(run, attempt, inherited);
      }
      if (!(await isOnTarget(run, attempt))) await followThrough(run, attempt, await sendImage(run, attempt));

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

async function sendImage(run: Run, attempt: Attempt): Promise<NodeCommand> {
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
  const nextBoot = await run.insist(() => machine.nextBoot());
  await prepareToReboot(run, attempt);

  if (mayToggle(run, attempt, facts, nextBoot?.switches)) {
    const command = await send(run, attempt, "rollback", toggle);
    if (command.outcome !== "refused") return command;
  } else if (nextBoot?.switches && nextBoot.version === target.version) {
    // Someone has installed it already. A second install would delete the running image, the only way back.
    return send(run, attempt, "reboot", (node) => reboot(run, node));
  }
  // Every other node has had its image since the run began.
  if (record.operation === "rollback" || attempt.work.resumes) await run.insist(() => machine.pull(target, run.signal));
  // The installer keeps the boot default, so here the other slot will not hold what runs now.
  if (nextBoot?.switches) record.notes.otherSlot = "unknown";
  const isOneOfTwo = run.cluster.members.filter(({ role }) => role === "controlplane").length === 2;
  run.status(`installing ${target.version}`);
  return send(run, attempt, "install", (node) =>
    node.install(target, {
      rebootMode: run.settings.rebootMode,
      mayLoseQuorum: isOneOfTwo && run.settings.outages.controlPlane,
      // Not the run's signal: an installer cut off halfway is worse than a late Ctrl-C.
      signal: AbortSignal.timeout(run.settings.timeouts.boot),
      onProgress: (line) => run.status(`installing: ${line}`),
    }),
  );
}

/** Only once, since it is a toggle, and only while the other slot is known to hold what the upgrade replaced. */
function mayToggle(run: Run, { record }: Attempt, facts: MachineFacts, isStaged = false): boolean {
  const upgrade = changedBy("upgrade", run.history).get(record.node);
  if (record.operation !== "rollback" || !upgrade?.target || upgrade.notes.otherSlot) return false;
  const rollback = changedBy("rollback", run.history).get(record.node);
  if (rollback && rollback.run > upgrade.run && !rollback.command?.withoutEffect) return false;
  return isStaged ? facts.bootId === upgrade.command?.bootId : runsTarget(facts, upgrade.target, "upgrade");
}

async function toggle(machine: Machine): Promise<CallResult> {
  if (await machine.rollback()) return { outcome: "succeeded", rebootsItself: true };
  return { outcome: "refused", output: "the other boot slot is empty" };
}

export async function reboot(run: Run, machine: Machine): Promise<CallResult> {
  await machine.reboot(run.settings.rebootMode);
  return { outcome: "succeeded", rebootsItself: true };
}
