import { pods } from "../../cluster/kube/kinds";
import { Look } from "../../gates/look";
import { countWorkloads } from "../../gates/workloads";
import { chores } from "../chores";
import type { Attempt, Run, Step } from "../step";
import { cordon, otherNodesOut } from "./cordon";
import { emptyNode } from "./evict";
import { type IsDone, requireOpenWindow } from "./preflight";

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

export async function takeOutOfService(run: Run, attempt: Attempt): Promise<void> {
  const { record } = attempt;
  async function mayProceed(): Promise<void> {
    await run.until(run.settings.timeouts.recover, (look) => otherNodesOut(run, look, record.node), { confirm: true });
    await run.confirmLock();
    requireOpenWindow(run, attempt);
  }

  await mayProceed();
  record.workloads ??= countWorkloads(await run.insist(() => new Look(run.cluster).list(pods)), record.node);
  record.unfinished = true;
  await attempt.save();
  for (const chore of chores) await chore.beforeDrain?.(run, attempt);
  // Stopping a writer can take minutes.
  await mayProceed();
  await cordon(run, record.node);
}
