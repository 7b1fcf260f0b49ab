import type { Subject, Turn } from "../../gates/gate";
import { Look } from "../../gates/look";
import { describeStores, type Edit, inspectStores } from "../../gates/stores";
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
      if (await isDone(run, attempt)) return;
      await noteIntent(run, attempt);
      await migrateNode(run, attempt, "pre");
    },
  };
}

/** So that a migration which is cut short leaves a trace of what it may have changed. */
async function noteIntent(run: Run, attempt: Attempt): Promise<void> {
  if (!mayRepair(run)) return;
  const reports = await inspectStores(new Look(run.cluster), attempt.turn("pre"));
  const planned = reports.flatMap(({ store, migration }) =>
    migration ? { store, edits: recorded(migration.edits) } : [],
  );
  if (planned.length === 0) return;
  attempt.record.notes.plannedMigrations = planned;
  await attempt.save();
}

export function mayRepair({ settings }: Run): boolean {
  return describeStores(settings).some(({ disposition }) => disposition === "migrate" || disposition === "recreate");
}

function recorded(edits: Edit[]): MigrationRecord["edits"] {
  return edits.slice(0, EDITS_RECORDED).map(({ file, line, key }) => ({ file, line, key }));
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
    edits: recorded(edits),
    backup,
  }));
}
