// Registers what an update holds: the cluster's identity, the footprint, the return of a node that was shut down, and a
// run for each hop.
import * as pulumi from "./pulumi/sdk";
import pRetry from "p-retry";
import { describeError, Unreachable } from "../cluster/util/errors";
import { findingsWith, resultOf } from "../gates/framework/verdicts";
import { sameCommand } from "./framework/once";
import { blockOtherCluster, logFindings, warnOfSameNameHolder } from "./diagnostics";
import type { RollJob } from "./job";
import type { NodeComponents } from "./node";
import type { Ending } from "./outcome";
import { runsAfter, runsByNow } from "./outputs";
import type { HopPlan, UpdatePlan } from "./plan/hops";
import type { Plan } from "./plan/plan";
import { saveSummary, summarisePlan } from "./plan/summary";
import { describePlan } from "./plan/text";
import { declareFootprint } from "./pulumi/footprint";
import { ClusterIdentity } from "./pulumi/resources";
import { Sequence } from "./pulumi/sequence";
import { known } from "./pulumi/values";
import { withOtherClusters } from "./record/history";
import type { RunRecord } from "./record/schema";
import { componentsOf, runSteps } from "./register-run";

export interface RollResult extends Ending {
  /** Absent when the stack's own cluster was not read, and in a preview that has work to do. */
  runs?: RunRecord[];
}

function blockersOf({ results }: Plan): string[] {
  return findingsWith("block", results).map(({ node, gate, found }) => `${node ?? "cluster"}: ${gate}: ${found}`);
}

export async function roll(job: RollJob): Promise<RollResult> {
  const { name, parent, provider, plan, settings, hops, returning } = job;
  const nodes = componentsOf(job);
  const text = describePlan(plan, hops, returning?.plan);
  await pulumi.log.info(text, parent);
  saveSummary(() => summarisePlan(name, job, text, settings.maxNodes));
  const blockers = blockersOf(plan);
  const isDue = [job, returning, ...hops].some((each) => each?.plan.isDue);
  await logFindings(plan, parent, nodes);

  const identity = new ClusterIdentity(
    name,
    { cluster: blockers.length > 0 ? "" : plan.cluster, confirmed: settings.clusterId === plan.cluster },
    { parent, provider },
  );
  const otherCluster = identity.recorded.apply((recorded) => blockOtherCluster(job, recorded));
  const mismatch = pulumi.runtime.isDryRun() ? undefined : await known(otherCluster);
  if (mismatch) return { status: "failed", blockers: [mismatch, ...blockers] };
  const withOthers = (history: RunRecord[]): RunRecord[] => withOtherClusters(history, job.stackRuns, plan.cluster);
  if (plan.sameNameHolder && isDue) await warnOfSameNameHolder(plan.sameNameHolder, identity.stackId, parent);
  if (blockers.length > 0) return { status: "failed", runs: withOthers(await runsByNow(job)), blockers };

  await declareFootprint(name, settings, { parent, kube: job.cluster.kube, gates: plan.gates });
  const sequence = new Sequence(name, provider);
  let runs: RunRecord[] | undefined;
  const made: RunRecord[] = [];
  async function register(run: RollJob, components: NodeComponents, hop?: string): Promise<void> {
    const finish = await runSteps(run, sequence, identity.stackId, components, hop);
    if (!run.plan.isDue || pulumi.runtime.isDryRun()) return;
    runs = await runsAfter(run, finish);
    const own = runs.findLast(({ number }) => number === sequence.runNumber);
    if (own && !made.some(({ number }) => number === own.number)) made.push(own);
    for (const { node, status, evidence } of own?.nodes ?? []) {
      if (evidence) await pulumi.log.info(evidence.conclusion, components.of(node));
      if (status === "accepted with exception") await pulumi.log.warn(`${node} was ${status}`, components.of(node));
    }
  }

  async function isBlocked(what: string, fresh: Plan, components: NodeComponents): Promise<boolean> {
    blockers.push(...blockersOf(fresh));
    if (blockers.length === 0) return false;
    await logFindings(fresh, parent, components);
    await pulumi.log.error(`${what} is blocked`, parent);
    return true;
  }

  let rest = job;
  if (returning) {
    const given = { ...job.given, config: { ...job.given.config, request: returning.settings.request } };
    const run = { ...job, ...returning, name: `${name}-return`, given };
    await register(run, componentsOf(run));
    if (returning.replan && sequence.isGoing && !pulumi.runtime.isDryRun()) {
      rest = await planRest(job, returning.replan, runs ?? plan.history);
      await isBlocked(settings.operation, rest.plan, nodes);
    }
  }
  if (sequence.isGoing && blockers.length === 0) await register(rest, nodes);
  for (const hop of rest.hops) {
    if (!sequence.isGoing || blockers.length > 0) break;
    const run = { ...job, name: `${name}-${hop.key}`, plan: await planNow(job, hop, runs ?? plan.history) };
    const components = componentsOf(run);
    if (run.plan !== hop.plan && (await isBlocked(hop.key, run.plan, components))) break;
    await register(run, components, hop.key);
  }
  if (pulumi.runtime.isDryRun() && isDue) return { status: "succeeded", blockers };
  const status = blockers.length > 0 ? "failed" : sequence.status;
  const isPassingOver = plan.results.some(({ gate, findings }) => gate === "drift" && findings.length > 0);
  return { status, runs: withOthers(runs ?? (await runsByNow(job))), blockers, made, isPassingOver };
}

async function planNow(job: RollJob, { key, plan, replan }: HopPlan, runs: RunRecord[]): Promise<Plan> {
  if (!replan || pulumi.runtime.isDryRun()) return plan;
  return afresh(job, () => replan(runs)).catch((error: unknown) => unplanned(plan, key, error));
}

async function planRest(
  job: RollJob,
  replan: (runs: RunRecord[]) => Promise<UpdatePlan>,
  runs: RunRecord[],
): Promise<RollJob> {
  try {
    return { ...job, ...(await afresh(job, () => replan(runs))) };
  } catch (error) {
    return { ...job, plan: unplanned(job.plan, job.settings.operation, error) };
  }
}

function afresh<Planned>({ cluster }: RollJob, replan: () => Promise<Planned>): Promise<Planned> {
  // The last run may have restarted the API server a moment ago.
  cluster.kube.transport.expectRestart();
  return pRetry(replan, { retries: 5, shouldRetry: (error) => error instanceof Unreachable });
}

/** A plan that cannot be made is a blocker, so that the earlier runs of this update still reach the outputs. */
function unplanned(forecast: Plan, what: string, error: unknown): Plan {
  const found = `${what} could not be planned: ${describeError(error)}`;
  return { ...forecast, results: [resultOf("plan", [{ verdict: "block", found, fix: sameCommand() }])] };
}
