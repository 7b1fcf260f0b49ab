import { describeError } from "../../cluster/errors";
import { isReady, nodes } from "../../cluster/kube/kinds";
import { describeBoot } from "../../gates/core";
import { chores } from "../chores";
import { uncordon } from "../disruption";
import type { Attempt, Run, Step } from "../step";
import type { Condition, WaitOptions } from "../waiting";
import { gatesClear } from "./gating";
import { migrateNode } from "./migrate";

export const returnToService: Step = {
  name: "Return",
  async perform(run, attempt) {
    const { node } = attempt.work;
    const { boot } = run.settings.timeouts;
    await awaitPostcondition(run, attempt, "Ready", boot, async (look) => {
      const found = (await look.list(nodes)).find(({ metadata }) => metadata.name === node);
      // Kubernetes goes on calling a node Ready for a while after it has gone down.
      const isCurrent = found?.status.nodeInfo.bootID === (await run.cluster.machine(node).bootId());
      if (!found || !isCurrent || !isReady(found)) return `${node} to be Ready on its new boot`;
      const machine = run.cluster.machine(node);
      if (await machine.bootConfirmed()) return undefined;
      const status = await machine.bootStatus?.();
      if (!status) return "the boot slot to be marked good";
      return `the end of its boot: ${describeBoot(node, status, await machine.services())}`;
    });
    await migrateNode(run, attempt, "return");
    await awaitPostcondition(run, attempt, "return gates", boot, gatesClear(run, attempt, "return"));
    const { after, command } = attempt.record;
    if (command && after)
      refuseAnotherBoot(attempt, after.bootId, await run.insist(() => run.cluster.machine(node).bootId()));
    await run.confirmLock();
    await uncordon(run, node);
    for (const chore of chores) await chore.afterUncordon?.(run, attempt);
    run.status("back in service");
  },
};

export function refuseAnotherBoot(attempt: Attempt, returnedOn: string | undefined, bootId: string): void {
  if (bootId !== returnedOn)
    attempt.require("stayed up", false, "it rebooted again by itself, and may have gone back to its old image");
}

export async function awaitPostcondition(
  run: Run,
  attempt: Attempt,
  name: string,
  timeout: number,
  condition: Condition,
  options?: WaitOptions,
): Promise<void> {
  try {
    await run.until(timeout, condition, options);
  } catch (error) {
    run.signal.throwIfAborted();
    attempt.require(name, false, describeError(error));
  }
  attempt.require(name, true);
}
