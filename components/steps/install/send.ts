// Sends a node the one call that changes it, and sees it through the reboot.
import pRetry from "p-retry";
import { nameOf } from "../../../cluster/kube/kinds";
import type { Machine, MachineFacts } from "../../../cluster/machines/machine";
import { NotDelivered, Unreachable } from "../../../cluster/util/errors";
import { redact } from "../../../cluster/util/redaction";
import { listSome } from "../../../cluster/util/text";
import { findException } from "../../../gates/stores/common/exceptions";
import { awaitCalm, awaitMayGoDown, BootChanged, NotEmpty, reboot, uncordon } from "../../disruption";
import { describeNode, observe } from "../../framework/observe";
import type { Attempt, Run } from "../../framework/step";
import { GaveUp } from "../../framework/waiting";
import { nodeHooks } from "../../node-hooks";
import { writeNode } from "../../record/journal";
import type { NodeCommand } from "../../record/schema";
import { emptyNode } from "../drain/evict";
import { stageRest } from "../machine-config/stage";

/** How long a call whose result was lost is given to show its effect. */
const IN_DOUBT_MS = 120_000;
/** An installer outlives its stream, and has more to write after it has switched the boot default. */
const INSTALLER_TAIL_MS = 30_000;
const OUTPUT_KEPT = 4_000;

export type CallResult = Pick<NodeCommand, "outcome" | "rebootsItself" | "method" | "exitCode" | "output">;

/** `isSentNext` says that a call follows whose own clearance asks all the same, and drains the node again if need be. */
export async function prepareToReboot(run: Run, attempt: Attempt, { isSentNext = false } = {}): Promise<void> {
  const { node, role } = attempt.work;
  for (const hook of nodeHooks) await hook.beforeReboot?.(run, attempt);
  const actsHere = role === "controlplane" || attempt.record.notes.config !== undefined;
  if (isSentNext && !actsHere) await awaitCalm(run, attempt);
  else await onceEmpty(run, attempt, () => awaitMayGoDown(run, attempt));
  await stageRest(run, attempt);
  if (role !== "controlplane") return;
  const { etcd } = run.cluster.machine(node);
  // This only spares the cluster an election, so a failure is ignored: the member itself may be broken.
  await etcd
    .members()
    .then((members) => (members.length > 1 ? etcd.forfeitLeadership(() => run.confirmLock()) : undefined))
    .catch(() => run.status("etcd leadership could not be handed over"));
}

/** Drains the node again if pods have come to it. If they come once more, it goes back into service. */
async function onceEmpty<Result>(run: Run, attempt: Attempt, act: () => Promise<Result>): Promise<Result> {
  const { node } = attempt.work;
  try {
    return await act();
  } catch (error) {
    if (!(error instanceof NotEmpty)) throw error;
    run.warn(`${node} is drained again, since it has ${listSome(error.pods.map(nameOf))}`);
  }
  try {
    await emptyNode(run, attempt);
    return await act();
  } catch (error) {
    if (!(error instanceof NotEmpty)) throw error;
    // Whatever has been installed, the node still runs as it did.
    if (!attempt.inheritsChange) await uncordon(run, node);
    throw error;
  }
}

/** Journals the intent, sends the call at most once, and journals its result. */
export async function send(
  run: Run,
  attempt: Attempt,
  call: NodeCommand["call"],
  deliver: (bootId: string) => Promise<CallResult>,
): Promise<NodeCommand> {
  const { record } = attempt;
  const { bootId } = await describeNode(run, record.node);
  const wasChanged = record.changed;
  const sentAt = run.cluster.kube.now().toISOString();
  const command: NodeCommand = {
    call,
    run: record.run,
    bootId,
    sentAt,
    // These calls have no mode.
    rebootMode: call === "rollback" || call === "shutdown" ? "default" : run.settings.rebootMode,
    outcome: "unknown",
  };
  Object.assign(record, { command, changed: true, exception: undefined });

  let isSent = false;
  try {
    await attempt.save();
    const result = await whileUndelivered(run, attempt, () => {
      isSent = true;
      return deliver(bootId).catch((error: unknown) => {
        if (error instanceof Unreachable && !(error instanceof NotDelivered)) return { outcome: "unknown" as const };
        isSent = false;
        throw error;
      });
    });
    Object.assign(command, result);
  } finally {
    if (!isSent) command.outcome = "refused";
    command.withoutEffect = command.outcome === "refused";
    if (command.withoutEffect) record.changed = wasChanged;
  }
  command.output &&= redact(command.output).slice(-OUTPUT_KEPT);
  // A node that reboots itself may be taking the only API server with it. The end of the step saves it for certain.
  if (command.rebootsItself) await writeNode(run.cluster.kube, record).catch(() => undefined);
  else await attempt.save();
  return command;
}

function whileUndelivered<Result>(run: Run, attempt: Attempt, call: () => Promise<Result>): Promise<Result> {
  return pRetry(() => onceEmpty(run, attempt, call), {
    retries: 8,
    maxTimeout: 4_000,
    shouldRetry: (error) => error instanceof NotDelivered,
  });
}

export async function rebootNode(run: Run, attempt: Attempt): Promise<void> {
  await prepareToReboot(run, attempt, { isSentNext: true });
  const command = await send(run, attempt, "reboot", async (bootId) => {
    await reboot(run, attempt, bootId);
    return { outcome: "succeeded", rebootsItself: true };
  });
  await followThrough(run, attempt, command);
}

/** Gets the node onto a new boot after `command`, unless the installer failed in a way that was not foreseen. */
export async function followThrough(run: Run, attempt: Attempt, command: NodeCommand): Promise<void> {
  const { record } = attempt;
  const machine = run.cluster.machine(record.node);
  if (command.outcome === "refused") throw new Error(`the node refused the ${command.call}: ${command.output}`);

  if (!command.rebootsItself) {
    if (command.outcome === "failed" && !exceptionFor(run, attempt)) {
      const nextBoot = await run.retry(() => machine.nextBoot());
      // With the boot default still on the running image, the node is as it was and the install may be tried again.
      command.withoutEffect = nextBoot?.switches === false;
      if (command.withoutEffect && !attempt.inheritsChange) record.changed = false;
      // An earlier run ended before it could see that. Its error is no verdict on the install that comes next.
      if (command.withoutEffect && command.run !== record.run) return;
      // Where the default cannot be read, an operator who resumes gets the reboot that shows it.
      if (nextBoot || command.run === record.run) judgeCommand(run, attempt);
    }
    if (command.outcome === "unknown") await allowToTakeEffect(run, machine, command);
    await rebootDeliberately(run, attempt, command);
  }
  await awaitNewBoot(run, attempt, command);
}

async function allowToTakeEffect(run: Run, machine: Machine, command: NodeCommand): Promise<void> {
  const tail = Math.min(INSTALLER_TAIL_MS, run.settings.timeouts.boot / 10);
  let switchedAt: number | undefined;
  const showsEffect = async (): Promise<string | undefined> => {
    if ((await machine.bootId()) !== command.bootId) return undefined;
    if ((await machine.nextBoot())?.switches) switchedAt ??= performance.now();
    const isOver = switchedAt !== undefined && performance.now() - switchedAt >= tail;
    return isOver ? undefined : `the ${command.call}, whose result was lost, to show its effect`;
  };
  await run.until(Math.min(IN_DOUBT_MS, run.settings.timeouts.boot), showsEffect).catch((error: unknown) => {
    if (!(error instanceof GaveUp)) throw error;
  });
}

/** A reboot settles every doubt: afterwards the running image is the default one, so an install cannot delete it. */
async function rebootDeliberately(run: Run, attempt: Attempt, command: NodeCommand): Promise<void> {
  const machine = run.cluster.machine(attempt.work.node);
  if ((await run.retry(() => machine.bootId())) !== command.bootId) return;
  await whileUndelivered(run, attempt, () => reboot(run, attempt, command.bootId)).catch((error: unknown) => {
    const mayHaveRebooted = error instanceof Unreachable && !(error instanceof NotDelivered);
    if (!mayHaveRebooted && !(error instanceof BootChanged)) throw error;
  });
}

async function awaitNewBoot(run: Run, attempt: Attempt, command: NodeCommand): Promise<void> {
  const { node, role } = attempt.work;
  let isStillUp = true;
  try {
    await run.until(run.settings.timeouts.boot, async () => {
      const bootId = await run.cluster
        .machine(node)
        .bootId()
        .catch(() => undefined);
      if (role === "controlplane") run.cluster.kube.transport.expectRestart();
      isStillUp = bootId === command.bootId;
      if (bootId === undefined) return `${node} to come back`;
      return isStillUp ? `${node} to go down` : undefined;
    });
  } catch (error) {
    if (!(error instanceof GaveUp)) throw error;
    const what = isStillUp
      ? "it never went down; a mount may be hanging, so power-cycle it"
      : "it never came back; look at its console";
    attempt.require("new boot", false, `${error.message}: ${what}`);
  }
}

/** Records the node as it has come back. */
export async function noteReturn(run: Run, attempt: Attempt): Promise<MachineFacts> {
  const { record } = attempt;
  const facts = await describeNode(run, record.node);
  record.returnedAt = run.cluster.kube.now().toISOString();
  record.after = await run.retry(() => observe(run, record.node));
  if (record.command && record.command.bootId !== facts.bootId) {
    attempt.require("new boot", true, `reboot mode ${record.command.rebootMode}`);
  }
  return facts;
}

function exceptionFor(run: Run, { record }: Attempt): ReturnType<typeof findException> {
  return findException(run.settings, record.node, record.command?.output ?? "", run.cluster.kube.now());
}

/** A command that failed passes only under an exception for this node and this error. */
export function judgeCommand(run: Run, attempt: Attempt): void {
  const { record } = attempt;
  const name = "command error excepted";
  if (record.command?.outcome !== "failed") return;
  const exception = exceptionFor(run, attempt);
  if (exception)
    record.exception = { store: exception.store, signature: exception.signature, reason: exception.reason };
  const tail = (record.command.output ?? "").trim().split("\n").slice(-6).join("\n  ");
  attempt.require(
    name,
    !!exception,
    exception?.reason ?? `the installer failed, and no exception covers its error:\n  ${tail}`,
  );
}
