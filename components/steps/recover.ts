import { describeError } from "../../cluster/errors";
import type { Look } from "../../gates/look";
import { type GateResult, resultOf } from "../../gates/verdicts";
import { judgeWorkloads, readWorkloads } from "../../gates/workloads";
import { cordonUnfit } from "../disruption";
import { CannotAttach, OR_SKIP_TRIAL, proveStorage } from "../repair";
import type { Attempt, Run, Step } from "../step";
import { gatesClear, gateTimeout, settleTime } from "./gating";
import { observe, weighRollback } from "./observe";
import { awaitPostcondition, refuseAnotherBoot } from "./return";

export const recover: Step = {
  name: "Recover",
  async perform(run, attempt) {
    const { record } = attempt;
    await requireAttachment(run, attempt);
    await awaitRecovery(run, attempt);
    const returnedOn = record.after?.bootId;
    record.after = await run.insist(() => observe(run, record.node));
    refuseAnotherBoot(attempt, returnedOn, record.after.bootId);
    attempt.require("stayed up", true);
    weighRollback(run, record);
    run.status(record.exception ? "accepted with exception" : "recovered");
  },
};

/** A node that is only slow to heal stays uncordoned, since a cordon stops the healing. */
export function awaitRecovery(run: Run, attempt: Attempt): Promise<void> {
  const workloads = async (look: Look): Promise<GateResult> =>
    resultOf(
      "workloads",
      judgeWorkloads(await readWorkloads(look), attempt.record.workloads ?? [], run.settings.ignoreWorkloads),
    );
  const recovered = gatesClear(run, attempt, "post", workloads);
  return awaitPostcondition(run, attempt, "storage and workloads recovered", gateTimeout(run), recovered, {
    steadyFor: () => settleTime(run, attempt),
  });
}

async function requireAttachment(run: Run, attempt: Attempt): Promise<void> {
  const { node } = attempt.work;
  try {
    const proof = await proveStorage(run, node, attempt.turn("post"));
    if (proof.outcome === "attached") attempt.require("storage attaches", true);
    else attempt.record.notes.storageProof = `skipped: ${proof.reason}`;
  } catch (error) {
    run.signal.throwIfAborted();
    if (!(error instanceof CannotAttach)) {
      const fix = `Mend that and resume, ${OR_SKIP_TRIAL}.`;
      throw new Error(
        `the trial volume could not be made, which says nothing of the node: ${describeError(error)}\n  fix: ${fix}`,
      );
    }
    // A trial that a restart cut short says nothing of the node's storage.
    const bootId = await run.cluster
      .machine(node)
      .bootId()
      .catch(() => undefined);
    if (bootId) refuseAnotherBoot(attempt, attempt.record.after?.bootId, bootId);
    // Workloads sent to this node could not start.
    const obstacle = await cordonUnfit(run, attempt);
    if (obstacle) run.warn(`${node} cannot attach volumes, and is not cordoned: ${obstacle}`);
    attempt.require("storage attaches", false, describeError(error));
  }
}
