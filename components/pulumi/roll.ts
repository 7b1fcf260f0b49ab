// Turns a plan into Pulumi's rows and messages.
import * as pulumi from "@pulumi/pulumi";
import pRetry from "p-retry";
import type { Cluster } from "../../cluster/cluster";
import { describeError } from "../../cluster/errors";
import { groupBy, listSome } from "../../cluster/values";
import { describeFinding, findingsWith } from "../../gates/verdicts";
import { mergeRuns, unlessAdopted, withOtherClusters } from "../history";
import { readJournal } from "../journal";
import type { Holder } from "../lease";
import type { Plan } from "../plan";
import { describePlan } from "../plan-text";
import { type RunRecord, workDone } from "../record";
import type { Settings } from "../settings";
import type { RunSpec } from "../spec";
import type { ShellStep, Work } from "../step";
import { whyClosed } from "../windows";
import { declareFootprint } from "./footprint";
import type { StepResult } from "./protocol";
import { ClusterIdentity, dynamicProvider, failUpdate, known } from "./resources";
import { Sequence } from "./sequence";

export interface RollJob {
  name: string;
  parent: pulumi.Resource;
  cluster: Cluster;
  settings: Settings;
  plan: Plan;
  /** The `runs` output of the last update. */
  stackRuns: RunRecord[];
  /** The part of the provider's spec that the plan does not hold. */
  given: Pick<RunSpec, "config" | "inventory" | "fallback" | "stack">;
}

export interface RollResult {
  status: StepResult["status"];
  /** Absent when the stack's own cluster was not read, and in a preview that has work to do. */
  runs?: RunRecord[];
  blockers: string[];
}

type RowOf = (node?: string) => pulumi.Resource;

export async function roll(job: RollJob): Promise<RollResult> {
  const { name, parent, plan, settings } = job;
  const rowOf = nodeRows(job);
  await pulumi.log.info(describePlan(plan), parent);
  const blockers = findingsWith("block", plan.results).map(
    ({ node, gate, found }) => `${node ?? "cluster"}: ${gate}: ${found}`,
  );
  await logFindings(plan, rowOf);

  const provider = dynamicProvider(name, parent);
  const identity = new ClusterIdentity(
    name,
    { cluster: blockers.length > 0 ? "" : plan.cluster, confirmed: settings.clusterId === plan.cluster },
    { parent, provider },
  );
  const otherCluster = identity.recorded.apply((recorded) => blockOtherCluster(job, recorded));
  const mismatch = pulumi.runtime.isDryRun() ? undefined : await known(otherCluster);
  if (mismatch) return { status: "failed", blockers: [mismatch, ...blockers] };
  const withOthers = (history: RunRecord[]): RunRecord[] => withOtherClusters(history, job.stackRuns, plan.cluster);
  if (plan.namesake && plan.isDue) await warnOfNamesake(plan.namesake, identity.stackId, parent);
  if (blockers.length > 0) {
    await pulumi.log.error(`${blockers.length} blocker(s). Nothing was changed.`);
    return { status: "failed", runs: withOthers(await runsByNow(job)), blockers };
  }

  await declareFootprint(name, settings, { parent, kube: job.cluster.kube });
  const sequence = new Sequence(name, provider);
  const finish = await runSteps(job, sequence, identity.stackId, rowOf);
  if (pulumi.runtime.isDryRun() && plan.isDue) return { status: "succeeded", blockers };
  if (!plan.isDue) return { status: "succeeded", runs: withOthers(await runsByNow(job)), blockers };
  const runs = await runsAfter(job, finish);
  for (const { node, status, evidence } of runs.findLast(({ number }) => number === sequence.runNumber)?.nodes ?? []) {
    if (evidence) await pulumi.log.info(evidence.conclusion, rowOf(node));
    if (status === "accepted with exception") await pulumi.log.warn(`${node} was ${status}`, rowOf(node));
  }
  return { status: sequence.status, runs: withOthers(runs), blockers };
}

function nodeRows({ name, parent, plan }: RollJob): RowOf {
  const rows = new Map<string, pulumi.Resource>();
  const type = `paceline:index:${plan.operation.rowType}`;
  return (node) => {
    if (node === undefined) return parent;
    const row = rows.get(node) ?? new pulumi.ComponentResource(type, `${name}-${node}`, {}, { parent });
    rows.set(node, row);
    return row;
  };
}

/** Each blocker goes under its node. A warning that several nodes share is given once. */
async function logFindings({ results }: Plan, rowOf: RowOf): Promise<void> {
  for (const finding of findingsWith("block", results))
    await pulumi.log.error(describeFinding(finding), rowOf(finding.node));
  const warnings = [...findingsWith("wait", results), ...findingsWith("warn", results)];
  for (const [text, same] of groupBy(warnings, describeFinding)) {
    const nodes = same.flatMap(({ node }) => node ?? []);
    await pulumi.log.warn(nodes.length > 0 ? `${listSome(nodes, 10)}: ${text}` : text, rowOf());
  }
}

async function blockOtherCluster({ plan, parent, settings }: RollJob, recorded: string): Promise<string | undefined> {
  if (recorded === "" || recorded === plan.cluster || settings.clusterId === plan.cluster) return undefined;
  const found = `this stack is for the cluster ${recorded}, but the kubeconfig leads to a different cluster`;
  const fix = `Choose the right context. If the cluster was rebuilt:\npulumi config set paceline:clusterId ${plan.cluster}`;
  await pulumi.log.error(describeFinding({ gate: "identity", verdict: "block", found, fix }), parent);
  failUpdate();
  return `cluster: identity: ${found}`;
}

async function warnOfNamesake(holder: Holder, stackId: pulumi.Output<string>, row: pulumi.Resource): Promise<void> {
  let isOurs = false;
  // Unlike `apply`, `isSecret` also settles for the ID of a new stack, which a preview does not know.
  await pulumi.isSecret(stackId.apply((id) => (isOurs = id === holder.stackId)));
  const outlook = isOurs
    ? "that is this stack, so it is taken over"
    : "that is another stack of the same name. If its run lives this one stops, and otherwise waits for the Lease to expire";
  await pulumi.log.warn(`lock: the Lease is held by ${holder.description}; ${outlook}`, row);
}

async function runSteps(
  job: RollJob,
  sequence: Sequence,
  stackId: pulumi.Output<string>,
  rowOf: RowOf,
): Promise<StepResult | undefined> {
  const { name, parent, plan, settings } = job;
  const work = plan.work.filter((item) => item.due);
  const due = plan.isDue;
  const { cluster, deferred, digest, approval } = plan;
  const expectedGates = plan.results.map(({ gate }) => gate);
  const spec = stackId.apply((id) =>
    JSON.stringify({
      ...job.given,
      stackId: id,
      cluster,
      work,
      deferred,
      digest,
      approval,
      expectedGates,
      unjournalled: plan.unjournalled,
      workDone: workDone(
        plan.history,
        work.map(({ node }) => node),
      ),
    } satisfies RunSpec),
  );
  const environment = { PACELINE_OPERATION: settings.operation, PACELINE_CLUSTER: plan.cluster };

  await sequence.step("Begin", name, parent, { due, spec: pulumi.secret(spec) });
  const hasBegun = work.length > 0 && sequence.isGoing;
  const { beforeRun, afterRun } = hooksOf(settings);
  const forRun = { ...environment, PACELINE_NODES: work.map(({ node }) => node).join(" ") };
  const hook = async (step: ShellStep | undefined, more = {}): Promise<void> => {
    if (step && hasBegun) await sequence.shell(step, `${name}-${step.name}`, parent, { ...forRun, ...more });
    else if (step && sequence.isGoing) await sequence.idleShell(`${name}-${step.name}`, parent);
  };
  await hook(beforeRun);
  for (const item of plan.work) {
    if (sequence.isGoing) await runNode(job, sequence, item, rowOf(item.node), environment);
  }
  await hook(afterRun, { PACELINE_STATUS: sequence.status });
  const finish = await sequence.step("Finish", name, parent, {
    due,
    reason: sequence.reason,
    paused: sequence.reason && sequence.status === "paused" ? true : undefined,
  });
  if (finish && sequence.isGoing && deferred.length > 0) {
    await pulumi.log.info(`still to do, in a later run: ${deferred.join(", ")}`, parent);
  }
  return finish;
}

async function runNode(
  job: RollJob,
  sequence: Sequence,
  work: Work,
  row: pulumi.Resource,
  shared: Record<string, string>,
): Promise<void> {
  const { settings, plan } = job;
  const { node, due } = work;
  const name = `${job.name}-${node}`;
  const environment = {
    ...shared,
    PACELINE_NODE: node,
    PACELINE_ROLE: work.role,
    PACELINE_FROM_VERSION: work.from ?? "",
    PACELINE_TO_VERSION: work.target?.version ?? work.from ?? "",
    PACELINE_IMAGE: work.target?.image ?? "",
  };
  const shell = async (step: ShellStep | undefined, more = {}): Promise<void> => {
    if (step && due) await sequence.shell(step, `${name}-${step.name}`, row, { ...environment, ...more });
    else if (step) await sequence.idleShell(`${name}-${step.name}`, row);
  };

  const { beforeNode, afterNode } = hooksOf(settings);
  // Preflight would pause as well, but only after the hook. Begin has seen to a node that resumes.
  const wouldStart = beforeNode && due && !work.resumes && !pulumi.runtime.isDryRun();
  const closed = wouldStart && whyClosed(settings.windows, job.cluster.kube.now());
  if (closed) return sequence.pause(closed, row);
  await shell(beforeNode);
  for (const step of plan.operation.steps(settings, work)) {
    if (!sequence.isGoing) break;
    if ("command" in step) await shell(step);
    else await sequence.step(step.name, name, row, { due, node });
  }
  if (sequence.status === "failed") await shell(plan.operation.afterFailure?.(settings, work));
  await shell(afterNode, { PACELINE_STATUS: sequence.status });
}

function hooksOf({ hooks }: Settings): Partial<Record<keyof Settings["hooks"], ShellStep>> {
  return Object.fromEntries(
    Object.entries(hooks).flatMap(([name, command]) => (command ? [[name, { name, command }]] : [])),
  );
}

/** For an update that made no run. It may have been cancelled in its survey, and a later one have ended since. */
async function runsByNow({ cluster, plan }: RollJob): Promise<RunRecord[]> {
  if (pulumi.runtime.isDryRun()) return plan.history;
  return mergeRuns(await readJournal(cluster.kube, plan.cluster).catch(() => []), plan.history);
}

/** Even a run that could not write to the journal reads it, since a later run may have taken over. */
async function runsAfter({ cluster, plan }: RollJob, finish?: StepResult): Promise<RunRecord[]> {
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
