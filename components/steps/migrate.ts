import type { Subject, Turn } from "../../gates/gate";
import type { MigrationRecord } from "../record";
import { migrateStores } from "../repair";
import type { Attempt, Run, Step } from "../step";
import type { IsDone } from "./preflight";

const EDITS_RECORDED = 50;

/** After the drain, since every attachment writes its record anew. */
export function migrate(isDone: IsDone): Step {
  return {
    name: "Migrate",
    async perform(run, attempt) {
      if (!(await isDone(run, attempt))) await migrateNode(run, attempt, "pre");
    },
  };
}

export async function migrateNode(run: Run, attempt: Attempt, phase: "pre" | "return"): Promise<void> {
  const turn = attempt.turn(phase);
  for (const subject of turn.subjects) {
    attempt.record.migrations.push(...(await repair(run, subject, turn, { onlyUrgent: phase === "return" })));
  }
}

export async function repair(
  run: Run,
  subject: Subject,
  turn: Turn,
  scope: { onlyUrgent: boolean },
): Promise<MigrationRecord[]> {
  return (await migrateStores(run, subject, turn, scope)).map(({ store, backup, edits }) => ({
    node: subject.name,
    store,
    linesRemoved: edits.length,
    edits: edits.slice(0, EDITS_RECORDED).map(({ file, line, key }) => ({ file, line, key })),
    backup,
  }));
}
