// What is undone when an attempt fails, and what the operator is told.
import { describeError } from "../cluster/errors";
import { isReady, nodes } from "../cluster/kube/kinds";
import { FINISH_BOOT } from "../gates/core";
import type { ActiveRun } from "./active-run";
import { chores } from "./chores";
import { uncordon } from "./disruption";
import type { NodeRecord } from "./record";
import type { Attempt, Operation } from "./step";
import { observe, weighRollback } from "./steps/observe";
import { unlessAborted } from "./waiting";

const SILENT = "does not answer";
const BOOTING = "still booting";

export const CONSOLE_STEPS = [
  "Roll it back at its console: restart it, stop at the boot menu, and choose the older entry.",
  "Once it answers, run the rollback with `pulumi up`, which makes that entry the default and records it.",
].join("\n");

/** Puts an unchanged node back into service, undoes our chores, and describes the node as it is left. */
export async function wrapUpFailure(run: ActiveRun, attempt: Attempt, operation: Operation): Promise<string> {
  const { record } = attempt;
  if (!(await run.stillHoldsLock())) return "not known, since this run no longer holds the lock";
  let isTidy = true;
  const tidy = (what: string, undo?: Promise<void>): Promise<void> | undefined =>
    undo?.catch((error: unknown) => {
      isTidy = false;
      run.warn(`${what} is left for the next run: ${describeError(error)}`);
    });

  record.changed ||= await hasBootedAnotherImage(run, attempt);
  if (!record.changed && record.unfinished) await tidy(`the cordon of ${record.node}`, uncordon(run, record.node));
  for (const chore of chores) await tidy(`undoing ${chore.name}`, chore.release?.(run, attempt));
  await tidy("the clean-up", operation.cleanUp?.(run, attempt));
  record.unfinished = record.changed || !isTidy;
  if (attempt.work.wholeCluster) return record.changed ? "partly changed" : "unchanged";

  if (record.changed) {
    record.after = await unlessAborted(observe(run, record.node), run.signal).catch(() => record.after);
    weighRollback(run, record);
  }
  return describeState(run, record);
}

/** Any restart boots an image that was waiting. Asked briefly, since after Ctrl-C there is little time to tidy up. */
async function hasBootedAnotherImage({ cluster }: ActiveRun, { record, work }: Attempt): Promise<boolean> {
  if (!record.before || work.wholeCluster) return false;
  const facts = await answerWithin(1_000, () => cluster.machine(record.node).describe());
  return facts !== undefined && facts.version !== record.before.version;
}

function answerWithin<Answer>(milliseconds: number, question: () => Promise<Answer>): Promise<Answer | undefined> {
  return unlessAborted(Promise.resolve().then(question), AbortSignal.timeout(milliseconds)).catch(() => undefined);
}

async function describeState(run: ActiveRun, record: NodeRecord): Promise<string> {
  const { cluster } = run;
  const ask = <Answer>(question: () => Promise<Answer>): Promise<Answer | undefined> => answerWithin(3_000, question);
  const [facts, nextBoot, boot, node] = await Promise.all([
    ask(() => cluster.machine(record.node).describe()),
    ask(() => cluster.machine(record.node).nextBoot()),
    ask(async () => cluster.machine(record.node).bootStatus?.()),
    ask(() => cluster.kube.get(nodes, { name: record.node })),
  ]);
  return [
    facts ? `runs ${facts.version}` : SILENT,
    ...(boot?.stage === "booting" ? [BOOTING] : []),
    ...(nextBoot?.switches ? [`has ${nextBoot.version ?? "another image"} installed and awaiting a reboot`] : []),
    ...(node ? [isReady(node) ? "Ready" : "NotReady", node.spec.unschedulable ? "cordoned" : "in service"] : []),
    ...(record.changed ? [] : ["not changed"]),
  ].join(", ");
}

export function describeFailure({ node, failure, changed, operation }: NodeRecord): string {
  const rollback = [
    "to roll back: pulumi config set paceline:operation rollback",
    `              pulumi config set paceline:nodes '["${node}"]' && pulumi up`,
    ...(failure?.state.startsWith(SILENT) ? [CONSOLE_STEPS] : []),
  ];
  return [
    `${node}: ${failure?.reason}`,
    `state:        ${failure?.state}`,
    ...(failure?.state.includes(BOOTING) ? [`if it stays:  ${FINISH_BOOT}`] : []),
    "to resume:    pulumi up",
    ...(changed && operation === "upgrade" ? rollback : []),
  ].join("\n");
}
