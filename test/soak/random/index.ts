// Each seed draws a cluster, and then several runs on it, one after another.
import { type Lab, startLab } from "../../lab";
import { Dice } from "../dice";
import { saveEvidence } from "../evidence";
import type { Outcome } from "../soak";
import { drawCluster, releaseFinalizers } from "./cluster";
import { drawJob, type Job } from "./operations";
import { Run } from "./run";

export const RUNS_FOR_EACH_SEED = 5;

export async function* randomSoak(seeds: number[], turns = RUNS_FOR_EACH_SEED): AsyncGenerator<Outcome> {
  for (const seed of seeds) {
    const cluster = drawCluster(new Dice(seed));
    const lab: Lab = await startLab(cluster.scenario);
    try {
      releaseFinalizers(lab);
      let previous: Job | undefined;
      for (let turn = 1; turn <= turns; turn++) {
        const name = `${seed}.${turn}`;
        const setting = { lab, cluster, turn, previous, dice: new Dice(name) };
        const run = new Run(setting, await drawJob(setting));
        const failure = await run.endure().then(
          () => run.tidy().then(() => undefined),
          (error: Error) => `${error.message}\nSee ${saveEvidence(name, run.history, run.outputs)}`,
        );
        const job = [run.job.config.operation, ...run.job.nodes].join(" ");
        yield {
          seed: name,
          summary: [...(turn === 1 ? [cluster.summary] : []), job, ...run.notes].join("; "),
          failure,
        };
        if (failure) break;
        // With its record gone, an upgrade cannot be rolled back.
        previous = run.hasLostEntries && run.outputs.length > 1 ? undefined : run.job;
      }
    } finally {
      await lab.stop();
    }
  }
}
