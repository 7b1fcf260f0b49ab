import { pods } from "../../cluster/kube/kinds";
import { Look } from "../../gates/look";
import { countWorkloads } from "../../gates/workloads";
import { chores } from "../chores";
import { cordon } from "../disruption";
import type { Attempt, Run, Step } from "../step";
import { emptyNode } from "./evict";
import type { IsDone } from "./preflight";

export function drain(isDone: IsDone): Step {
  return {
    name: "Drain",
    async perform(run, attempt) {
      if (await isDone(run, attempt)) return;
      await takeOutOfService(run, attempt);
      await emptyNode(run, attempt);
      for (const chore of chores) await chore.afterDrain?.(run, attempt);
      run.status("drained");
    },
  };
}

function takeOutOfService(run: Run, attempt: Attempt): Promise<void> {
  const { record } = attempt;
  return cordon(run, attempt, async () => {
    const all = await run.insist(() => new Look(run.cluster).list(pods));
    record.workloads ??= countWorkloads(all, record.node, run.cluster.kube.now());
    record.unfinished = true;
    record.notes.leftAt ??= run.cluster.kube.now().toISOString();
    await attempt.save();
    for (const chore of chores) await chore.beforeDrain?.(run, attempt);
  });
}
