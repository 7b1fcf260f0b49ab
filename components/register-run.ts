// Registers the resources of one run, and in an update waits for each step.
import * as pulumi from "./pulumi/sdk";
import { isPauseRequested } from "./framework/pause";
import { shellHooksOf, type ShellStep, type Work } from "./framework/step";
import type { RollJob } from "./job";
import { NodeComponents } from "./node";
import type { Plan } from "./plan/plan";
import type { StepResult } from "./pulumi/protocol";
import type { Sequence } from "./pulumi/sequence";
import { known } from "./pulumi/values";
import { workDone } from "./record/schema";
import type { RunSpec } from "./run/spec";

/** What a converge has to do apart from its hops is an upgrade. */
const operationOf = ({ operation }: Plan): string => (operation.path ? "upgrade" : operation.name);

export function componentsOf({ name, parent, plan, settings, cluster }: RollJob): NodeComponents {
  const environment = { PACELINE_OPERATION: operationOf(plan), PACELINE_CLUSTER: plan.cluster };
  const now = (): Date => cluster.kube.now();
  // The node's first step asks again, and waits for an answer.
  const isPaused = (): Promise<boolean> => isPauseRequested(cluster.kube).catch(() => false);
  const args = { roll: name, operation: plan.operation, settings, environment, now, isPauseRequested: isPaused };
  return new NodeComponents(args, parent);
}

/** A node with nothing to do gets no steps. Those from its earlier turn stay, since to leave them out would be a change. */
function listedWork({ plan, given }: RollJob, hop?: string): Work[] {
  const earlier = plan.history.filter(
    (run) => run.stack === given.stack && run.operation === operationOf(plan) && run.converge?.hop === hop,
  );
  // A run that was killed has no summary yet, and an old one has little else.
  const hadTurn = new Set(earlier.flatMap(({ summary, nodes }) => [...summary, ...nodes].map(({ node }) => node)));
  return plan.work.filter(({ node, due }) => due || hadTurn.has(node));
}

export async function runSteps(
  job: RollJob,
  sequence: Sequence,
  stackId: pulumi.Output<string>,
  nodes: NodeComponents,
  hop?: string,
): Promise<StepResult | undefined> {
  const { name, parent, plan, settings } = job;
  const work = plan.work.filter((item) => item.due);
  const listed = listedWork(job, hop);
  const due = plan.isDue;
  const { cluster, deferred, digest, approval, converge } = plan;
  const expectedGates = plan.results.map(({ gate }) => gate);
  const spec = stackId.apply((id) =>
    JSON.stringify({
      ...job.given,
      config: { ...job.given.config, operation: operationOf(plan) },
      stackId: id,
      cluster,
      work,
      deferred,
      digest,
      approval,
      converge,
      expectedGates,
      unjournalled: plan.unjournalled,
      workDone: workDone(
        plan.history,
        work.map(({ node }) => node),
      ),
    } satisfies RunSpec),
  );

  await sequence.step("Begin", name, parent, { due, spec: pulumi.secret(spec) });
  // Pulumi before 3.131 copies the old dependencies of a step that `--target` skips without their parents, and then
  // refuses its own state. So nothing follows a skipped Begin, and every node's component precedes the first step.
  if (sequence.wasSkipped) return undefined;
  if (sequence.isGoing) for (const { node } of listed) await known(nodes.of(node).urn);

  const hasBegun = work.length > 0 && sequence.isGoing;
  const { beforeRun, afterRun } = shellHooksOf(settings);
  const forRun = { ...nodes.args.environment, PACELINE_NODES: work.map(({ node }) => node).join(" ") };
  const hook = async (step: ShellStep | undefined, more = {}): Promise<void> => {
    if (step && hasBegun) await sequence.shell(step, `${name}-${step.name}`, parent, { ...forRun, ...more });
    else if (step && sequence.isGoing) await sequence.idleShell(`${name}-${step.name}`, parent);
  };
  await hook(beforeRun);
  for (const item of listed) {
    if (sequence.isGoing) await nodes.of(item.node).registerSteps(sequence, item);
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
