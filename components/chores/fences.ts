// Scales the operator's named writers to zero while a node is out, and back afterwards.
import { randomUUID } from "node:crypto";
import { z } from "zod";
import { describeError } from "../../cluster/errors";
import { controllerOf, isFinished, isReady, nameOf, nodes, type Pod, pods } from "../../cluster/kube/kinds";
import { hasStatus } from "../../cluster/kube/transport";
import { listSome } from "../../cluster/values";
import { Look } from "../../gates/look";
import {
  describeFence,
  fencedKinds,
  fencesFor,
  type FenceTarget,
  losesClaimsAtZero,
  type Workload,
} from "../../gates/services/fences";
import { fencedKind } from "../../gates/services/policy";
import { countWorkloads } from "../../gates/workloads";
import type { NodeRecord } from "../record";
import type { Attempt, Chore, Run } from "../step";
import { resumingNodes } from "./resuming";

/** Set in the same write as the zero, so a workload bears a note's ID exactly while that fence is ours to undo. */
const MARK = "paceline.dev/fence";

/** Flux heeds these as labels too. Annotations would be copied to a Deployment's ReplicaSet, and stay there. */
const HANDS_OFF = {
  "kustomize.toolkit.fluxcd.io/reconcile": "disabled",
  "helm.toolkit.fluxcd.io/driftDetection": "disabled",
};

const fenceNote = z.object({
  kind: fencedKind,
  namespace: z.string(),
  name: z.string(),
  id: z.string(),
  replicas: z.number(),
  /** The earlier value of each label that the fence sets; null where there was none. */
  labels: z.record(z.string(), z.string().nullable()),
});
type FenceNote = z.infer<typeof fenceNote>;

const notesOf = (record: NodeRecord): FenceNote[] => z.array(fenceNote).default([]).parse(record.notes.fences);

export const fences: Chore = {
  name: "fences",

  adopt(run) {
    const resuming = resumingNodes(run);
    return liftAll(run, leftBehind(run, resuming));
  },

  async beforeDrain(run, attempt) {
    for (const fence of fencesFor(run.settings.fences, attempt.record.node)) {
      await raise(run, attempt, fence);
      await awaitStopped(run, attempt, fence);
    }
  },

  async beforeReboot(run, attempt) {
    const raised = notesOf(attempt.record).map(describeFence);
    for (const fence of fencesFor(run.settings.fences, attempt.record.node)) {
      // A resumed attempt may be past its drain, with fences that were lifted when it failed.
      if (!raised.includes(describeFence(fence))) await raise(run, attempt, fence);
      await awaitStopped(run, attempt, fence);
    }
  },

  afterUncordon: restore,
  release: restore,

  // For a run that ends before it reaches the node that it was to resume.
  async notify(run, event) {
    if (event.type !== "finished") return;
    await liftAll(run, leftBehind(run, [])).catch((error: unknown) => run.warn(describeError(error)));
  },
};

function leftBehind(run: Run, exceptFor: string[]): FenceNote[] {
  const records = run.history.flatMap((earlier) => earlier.nodes);
  return records.filter(({ node }) => !exceptFor.includes(node)).flatMap(notesOf);
}

/** Reads the workload and changes it, and starts again if it changed in between. */
function change(
  run: Run,
  target: FenceTarget,
  plan: (workload?: Workload) => Promise<Patch | undefined>,
): Promise<void> {
  const { kube } = run.cluster;
  return run.insist(async () => {
    for (;;) {
      run.signal.throwIfAborted();
      const workload = await kube.get(fencedKinds[target.kind], target);
      const patch = await plan(workload);
      if (!workload || !patch) return;
      const metadata = { resourceVersion: workload.metadata.resourceVersion, labels: patch.labels };
      try {
        await kube.patch(fencedKinds[target.kind], target, { metadata, spec: { replicas: patch.replicas } });
        return;
      } catch (error) {
        if (!hasStatus(error, 409)) throw error;
      }
    }
  });
}

type Patch = Pick<FenceNote, "labels" | "replicas">;

/** The node is not done until what was fenced for it has recovered too, wherever that runs. */
async function expectBack(run: Run, { record }: Attempt, fence: FenceTarget): Promise<void> {
  const own = (await run.insist(() => new Look(run.cluster).list(pods))).filter((pod) => belongsTo(pod, fence));
  const [count] = countWorkloads(own, own.find(isReady)?.spec.nodeName ?? "");
  const counted = (record.workloads ??= []);
  if (count && !counted.some(({ workload }) => workload === count.workload)) counted.push(count);
}

async function raise(run: Run, attempt: Attempt, { kind, namespace, name }: FenceTarget): Promise<void> {
  const target = { kind, namespace, name };
  await expectBack(run, attempt, target);
  await change(run, target, async (workload) => {
    if (!workload) throw new Error(`${describeFence(target)} does not exist. Correct its entry in fences.`);
    if (losesClaimsAtZero(workload)) throw new Error(`fencing ${describeFence(target)} would delete its volume claims`);
    const { replicas } = workload.spec;
    if (replicas === 0) return undefined;

    const { labels } = workload.metadata;
    const notes = notesOf(attempt.record);
    const earlier = notes.find(({ id }) => id === labels[MARK]);
    const before = Object.fromEntries(Object.keys(HANDS_OFF).map((key) => [key, labels[key] ?? null]));
    const note = { ...target, id: randomUUID(), labels: before, ...earlier, replicas };
    attempt.record.notes.fences = [...notes.filter((other) => describeFence(other) !== describeFence(note)), note];
    await attempt.save();
    return { labels: { ...HANDS_OFF, [MARK]: note.id }, replicas: 0 };
  });
}

function awaitStopped(run: Run, attempt: Attempt, fence: FenceTarget): Promise<void> {
  const what = describeFence(fence);
  const mayBeDown = [attempt.record.node, ...run.settings.parked];
  return run.until(
    run.settings.timeouts.drain,
    async (look) => {
      // Not from the watch, which may not have caught up with the fence itself.
      const workload = await run.cluster.kube.get(fencedKinds[fence.kind], fence);
      if (workload && workload.spec.replicas > 0) {
        throw new Error(
          `the fence of ${what} was undone: something scaled it to ${workload.spec.replicas}. ` +
            "Pause whatever manages its replicas, then run again.",
        );
      }
      if (workload && workload.status.observedGeneration < (workload.metadata.generation ?? 0)) {
        return `the controller of ${what} to see its fence`;
      }
      // A node that is down never reports that its pods have ended.
      const down = (await look.list(nodes)).filter((n) => mayBeDown.includes(nameOf(n)) && !isReady(n)).map(nameOf);
      const left = (await look.list(pods)).filter(
        (pod) => belongsTo(pod, fence) && !isFinished(pod) && !down.includes(pod.spec.nodeName ?? ""),
      );
      return left.length > 0 ? `the pods of fenced ${what} to end: ${listSome(left.map(nameOf))}` : undefined;
    },
    { confirm: true },
  );
}

/** By owner, since a selector may also match other pods, such as a backup job's. */
function belongsTo(pod: Pod, { kind, namespace, name }: FenceTarget): boolean {
  const owner = controllerOf(pod);
  if (pod.metadata.namespace !== namespace) return false;
  if (kind === "statefulset") return owner?.kind === "StatefulSet" && owner.name === name;
  return owner?.kind === "ReplicaSet" && owner.name === `${name}-${pod.metadata.labels["pod-template-hash"]}`;
}

async function restore(run: Run, attempt: Attempt): Promise<void> {
  const notes = notesOf(attempt.record);
  if (notes.length === 0) return;
  await liftAll(run, notes);
  delete attempt.record.notes.fences;
  await attempt.save();
}

/** Last fenced, first restored. One that fails does not keep the rest down. */
async function liftAll(run: Run, notes: FenceNote[]): Promise<void> {
  const failures: string[] = [];
  for (const note of notes.toReversed()) {
    await change(run, note, (workload) => Promise.resolve(workload && undoing(note, workload))).catch(
      (error: unknown) =>
        failures.push(`could not restore ${describeFence(note)}: ${describeError(error)}\n${byHand(note)}`),
    );
  }
  if (failures.length > 0) throw new Error(failures.join("\n"));
}

/** Leaves alone whatever someone else has set since. */
function undoing(note: FenceNote, { metadata: { labels }, spec }: Workload): Patch | undefined {
  if (labels[MARK] !== note.id) return undefined;
  const stillOurs = Object.entries(note.labels).filter(([key]) => labels[key] === "disabled");
  return { labels: { ...Object.fromEntries(stillOurs), [MARK]: null }, replicas: spec.replicas || note.replicas };
}

function byHand({ kind, namespace, name, replicas, labels }: FenceNote): string {
  const edits = Object.entries({ ...labels, [MARK]: null }).map(([key, value]) =>
    value === null ? `${key}-` : `${key}=${String(value)}`,
  );
  return [
    "  The next run restores it. To do so now:",
    `  kubectl -n ${namespace} scale ${kind} ${name} --replicas=${replicas}`,
    `  kubectl -n ${namespace} label --overwrite ${kind} ${name} ${edits.join(" ")}`,
  ].join("\n");
}
