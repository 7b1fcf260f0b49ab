import { pvcs, csiNodes, events, storageClasses } from "../../../cluster/kube/kinds";
import { describeError } from "../../../cluster/util/errors";
import {
  isShort,
  judgeWorkloads,
  mayLieWithNode,
  readWorkloads,
  WORKLOAD_KINDS,
  type WorkloadCount,
  type WorkloadFacts,
} from "../../../gates/drain/workloads";
import type { ClusterView } from "../../../gates/framework/cluster-view";
import { rule, when } from "../../../gates/framework/permissions";
import { describeFinding, findingsWith, type GateResult, resultOf } from "../../../gates/framework/verdicts";
import { STORAGE_KINDS } from "../../../gates/longhorn/storage";
import { cordonUnfit } from "../../disruption";
import { observe, weighRollback } from "../../framework/observe";
import { type Attempt, NotTheImage, type Run, type Step } from "../../framework/step";
import { gatesClear, gateTimeout, settleTime } from "../../gating/gates";
import { awaitPostcondition, refuseAnotherBoot } from "../../gating/postconditions";
import { helperPodPermissions } from "../helper-pods/permissions";
import { OR_SKIP_TRIAL } from "./trial-plan";
import { CannotAttach, proveStorage } from "./trial-volume";

const FINDINGS_SHOWN = 10;

export const recover: Step = {
  name: "Recover",
  reads: [...WORKLOAD_KINDS, ...STORAGE_KINDS, pvcs, storageClasses, csiNodes],
  permissions: (context) => [
    ...helperPodPermissions(context),
    // So that the trial volume is deleted whatever the reclaim policy of its class.
    ...when(context.longhorn, rule("patch", "", "persistentvolumes")),
  ],
  async perform(run, attempt) {
    const { record } = attempt;
    await requireAttachment(run, attempt);
    await awaitRecovery(run, attempt);
    const returnedOn = record.after?.bootId;
    record.after = await run.retry(() => observe(run, record.node));
    refuseAnotherBoot(attempt, returnedOn, record.after.bootId);
    attempt.require("stayed up", true);
    weighRollback(run, record);
    run.status(record.exception ? "accepted with exception" : "recovered");
  },
};

/** A node that is only slow to heal stays uncordoned, since a cordon stops the healing. */
export async function awaitRecovery(run: Run, attempt: Attempt): Promise<void> {
  const { record } = attempt;
  const { ignoreWorkloads } = run.settings;
  let facts: WorkloadFacts | undefined;
  const workloads = async (view: ClusterView): Promise<GateResult> => {
    facts = await readWorkloads(view);
    return resultOf("workloads", judgeWorkloads(facts, record.workloads ?? [], ignoreWorkloads));
  };
  const recovered = gatesClear(run, attempt, "post", workloads);
  try {
    await awaitPostcondition(run, attempt, "storage and workloads recovered", gateTimeout(run), recovered, {
      steadyFor: () => settleTime(run, attempt),
    });
  } catch (error) {
    const unclear = (record.gates.post ?? []).filter(({ verdict }) => verdict === "wait" || verdict === "block");
    const isOnlyWorkloads = unclear.length === 1 && unclear[0]?.gate === "workloads";
    if (!facts || run.signal.aborted) throw error;
    // A wait shows only its first finding.
    const others = findingsWith("wait", unclear).slice(1, FINDINGS_SHOWN).map(describeFinding);
    const lines = [describeError(error), ...others, ...(await creationFailures(run, facts, record.workloads ?? []))];
    const mayRollbackHelp =
      !isOnlyWorkloads || mayLieWithNode(facts, record.workloads ?? [], record.node, ignoreWorkloads);
    throw new (mayRollbackHelp ? Error : NotTheImage)(lines.join("\n  "));
  }
}

/** A StatefulSet says only in an event why its pod was refused. Events that cannot be read are no failure. */
async function creationFailures(run: Run, facts: WorkloadFacts, before: WorkloadCount[]): Promise<string[]> {
  const short = before.filter((count) => count.workload.startsWith("StatefulSet ") && isShort(facts, count));
  const lastEvents = short.map(async ({ workload }) => {
    const [, namespace, name] = workload.split(/[ /]/);
    const fieldSelector = `involvedObject.name=${name},reason=FailedCreate`;
    const found = await run.cluster.kube.list({ ...events, namespace, fieldSelector }).catch(() => undefined);
    return found?.slice(-1).map(({ message }) => describeError(message)) ?? [];
  });
  return (await Promise.all(lastEvents)).flat();
}

async function requireAttachment(run: Run, attempt: Attempt): Promise<void> {
  const { node } = attempt.work;
  try {
    const proof = await proveStorage(run, node, attempt.gateContext("post"));
    if (proof.outcome === "attached") attempt.require("storage attaches", true);
    else attempt.record.notes.storageProof = `skipped: ${proof.reason}`;
  } catch (error) {
    run.signal.throwIfAborted();
    if (!(error instanceof CannotAttach)) {
      const fix = `Fix that and resume, ${OR_SKIP_TRIAL}.`;
      throw new NotTheImage(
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
