// The `runs` output: the journal as it is after the update, merged with what the stack had.
import * as pulumi from "./pulumi/sdk";
import pRetry from "p-retry";
import { z } from "zod";
import { describeError } from "../cluster/util/errors";
import type { RollJob } from "./job";
import type { StepResult } from "./pulumi/protocol";
import { mergeRuns, unlessAdopted } from "./record/history";
import { readJournal } from "./record/journal";
import { isFromNewerRelease, runRecord, type RunRecord } from "./record/schema";

/** The runs in the output that the last update left. */
export function runsIn(found: unknown[]): RunRecord[] {
  const runLike = z.object({ operation: z.string(), cluster: z.string() });
  if (found.some((run) => runLike.safeParse(run).success && isFromNewerRelease(run)))
    throw new Error("the stack's runs output was written by a newer Paceline. Use that release.");
  return found.flatMap((run) => runRecord.safeParse(run).data ?? []);
}

/** For an update that made no run. It may have been cancelled while planning, and a later one have ended since. */
export async function runsByNow({ cluster, plan }: RollJob): Promise<RunRecord[]> {
  if (pulumi.runtime.isDryRun()) return plan.history;
  return mergeRuns(await readJournal(cluster.kube, plan.cluster).catch(() => []), plan.history);
}

/** Even a run that could not write to the journal reads it, since a later run may have taken over. */
export async function runsAfter({ cluster, plan }: RollJob, finish?: StepResult): Promise<RunRecord[]> {
  const own = finish?.record;
  const known = (journal: RunRecord[]): RunRecord[] =>
    own && own.number > 0 ? mergeRuns(plan.history, [unlessAdopted(own, journal)]) : plan.history;
  const retries = finish?.isJournalled === false ? 0 : 5;
  try {
    const journal = await pRetry(() => readJournal(cluster.kube, plan.cluster), { retries });
    return mergeRuns(journal, known(journal));
  } catch (error) {
    const cause = describeError(error);
    if (!own)
      await pulumi.log.warn(
        `the journal could not be read back, so the next run adds this one to the outputs: ${cause}`,
      );
    return known([]);
  }
}
