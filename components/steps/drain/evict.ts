// Our own drain. Talos's gives up on a PDB after five minutes and goes on, and kubectl's ignores priority.
import {
  pdbs,
  isReady,
  nameOf,
  nodes,
  persistentVolumes,
  type Pod,
  pods,
  volumeAttachments,
} from "../../../cluster/kube/kinds";
import { groupBy } from "../../../cluster/util/collections";
import { formatDuration, listSome } from "../../../cluster/util/text";
import { pdbsOf, isCsiDriver, isEvictable, podsOn, servesStorage } from "../../../gates/drain/evictable";
import { ClusterView } from "../../../gates/framework/cluster-view";
import { evict, isKnownDown, leftOn, NotEmpty } from "../../disruption";
import type { Attempt, Run } from "../../framework/step";
import { type Condition, GaveUp, type WaitOptions } from "../../framework/waiting";
import { pollNodeHooks } from "../../gating/gates";

/** A pod that tolerates the cordon may be put back on the node, and go elsewhere at the next try. */
const PASSES = 3;
const FIRST_RETRY_MS = 250;
const LAST_RETRY_MS = 5_000;

/** The pods that a drain removes, in the order of removal: lowest priority first, so that writers stop before their storage. */
export function drainTiers(onNode: Pod[]): { workloads: Pod[][]; drivers: Pod[]; storage: Pod[] } {
  const leaving = onNode.filter(isEvictable).sort((a, b) => a.spec.priority - b.spec.priority);
  const others = leaving.filter((pod) => !servesStorage(pod));
  const tiers = groupBy(others, (pod) => (isCsiDriver(pod) ? undefined : String(pod.spec.priority)));
  return {
    workloads: [...tiers.values()],
    drivers: others.filter(isCsiDriver),
    storage: leaving.filter(servesStorage),
  };
}

export async function emptyNode(run: Run, attempt: Attempt): Promise<void> {
  const drain = new Drain(run, attempt);
  const { node } = attempt.work;
  const leftNow = (): Promise<Pod[]> => run.retry(() => leftOn(attempt, new ClusterView(run.cluster)));
  const left = (justSeen?: ClusterView): Promise<Pod[]> =>
    justSeen ? leftOn(attempt, justSeen).catch(leftNow) : leftNow();

  const removeForGood = async (tiersOf: (pods: Pod[]) => Pod[][], present: Pod[]): Promise<void> => {
    let seen = await drain.remove(tiersOf(present));
    for (let pass = 1; ; pass++) {
      const arrived = tiersOf(await left(seen));
      if (arrived.flat().length === 0) return;
      if (pass === PASSES) throw new NotEmpty(node, arrived.flat());
      seen = await drain.remove(arrived);
    }
  };

  const onNode = await run.retry(() => new ClusterView(run.cluster).select(podsOn(node)));
  const { drivers, storage } = drainTiers(onNode);
  await removeForGood((pods) => drainTiers(pods).workloads, onNode);
  await drain.wait((view) => stillAttached(attempt, view));
  if (drivers.length > 0) await removeForGood((pods) => [drainTiers(pods).drivers], drivers);
  const known = new Set(storage.map(uidOf));
  const late = drainTiers(await left());
  await drain.remove([late.drivers, [...storage, ...late.storage.filter((pod) => !known.has(uidOf(pod)))]]);
}

const uidOf = (pod: Pod): string => pod.metadata.uid;

interface Refusal {
  reason: string;
  /** The state of the pod's PDBs. When that changes, it is asked again at once. */
  pdbs: string;
  pause: number;
  at: number;
}

/** One drain, with one allowance of time. Waiting for a clearance, as for a rebuild, is not its own slowness. */
class Drain {
  private timeLeft: number;
  /** Null once the pod has agreed to leave. */
  private readonly answers = new Map<string, Refusal | null>();

  constructor(
    private readonly run: Run,
    private readonly attempt: Attempt,
  ) {
    this.timeLeft = run.settings.timeouts.drain;
  }

  async wait(condition: Condition, options?: WaitOptions): Promise<void> {
    const began = performance.now();
    await this.run.until(this.timeLeft, condition, options).catch((error: unknown) => {
      if (!(error instanceof GaveUp)) throw error;
      const limit = formatDuration(this.run.settings.timeouts.drain);
      throw new Error(`the drain gave up after ${limit} waiting for ${error.awaited}`);
    });
    this.timeLeft -= performance.now() - began;
  }

  /** Gives the fresh view in which the last of them were seen to have gone. */
  async remove(tiers: Pod[][]): Promise<ClusterView | undefined> {
    let seen: ClusterView | undefined;
    for (const tier of tiers) {
      let due = new Map(tier.map((pod) => [pod, ""]));
      while (due.size > 0) {
        await this.ask(due);
        ({ due, seen } = await this.untilGoneOrDue(tier));
      }
    }
    return seen;
  }

  private async ask(due: Map<Pod, string>): Promise<void> {
    const leaving = [...due.keys()].filter(({ metadata }) => !metadata.deletionTimestamp);
    if (leaving.length === 0) return;
    const answers = await evict(this.run, this.attempt, leaving);
    for (const [pod, state] of due) {
      const reason = answers.get(uidOf(pod));
      if (reason === undefined) continue;
      const pause = Math.min(LAST_RETRY_MS, 2 * (this.answers.get(uidOf(pod))?.pause ?? FIRST_RETRY_MS / 2));
      this.answers.set(uidOf(pod), reason === null ? null : { reason, pdbs: state, pause, at: performance.now() });
    }
  }

  /** Gives the pods to ask now, each with the state of its PDBs. None, once all have gone. */
  private async untilGoneOrDue(tier: Pod[]): Promise<{ due: Map<Pod, string>; seen?: ClusterView }> {
    let seen: ClusterView | undefined;
    const uids = new Set(tier.map(uidOf));
    const due = new Map<Pod, string>();
    const judge: Condition = async (view) => {
      await pollNodeHooks(this.run, view);
      const present = (await view.select(podsOn(this.attempt.work.node))).filter((pod) => uids.has(uidOf(pod)));
      const all = present.length > 0 ? await view.list(pdbs) : [];
      const refusals: string[] = [];
      due.clear();
      for (const pod of present.filter(({ metadata }) => !metadata.deletionTimestamp)) {
        const answer = this.answers.get(uidOf(pod));
        if (answer === null) continue;
        const state = pdbsOf(pod, all)
          .map(({ metadata, status }) => `${metadata.uid} ${status.disruptionsAllowed}`)
          .join();
        if (answer?.pdbs !== state || performance.now() - answer.at >= answer.pause) due.set(pod, state);
        else refusals.push(`${nameOf(pod)} (${answer.reason})`);
      }
      if (due.size > 0) return undefined;
      if (refusals.length > 0) {
        const holder = refusals.some((refusal) => refusal.includes("webhook")) ? "a webhook" : "a PodDisruptionBudget";
        return `${holder} to release ${listSome(refusals, 3)}`;
      }
      if (present.length === 0 || (await isKnownDown(this.attempt, view))) return undefined;
      return `pods to stop: ${listSome(present.map(describeStopping), 3)}`;
    };
    await this.wait(judge, { confirm: async (view) => (due.size > 0 ? undefined : judge((seen = view))) });
    return { due, seen };
  }
}

function describeStopping(pod: Pod): string {
  const { finalizers } = pod.metadata;
  return finalizers?.length ? `${nameOf(pod)} (held by the finalizer ${listSome(finalizers)})` : nameOf(pod);
}

async function stillAttached(attempt: Attempt, view: ClusterView): Promise<string | undefined> {
  const { node: name } = attempt.work;
  if (await isKnownDown(attempt, view)) return undefined;
  const attached = (await view.list(volumeAttachments)).filter(({ spec }) => spec.nodeName === name);
  if (attached.length === 0) return undefined;

  const staying = (await view.list(pods)).filter((pod) => pod.spec.nodeName === name);
  const pvcsInUse = new Set(
    staying.flatMap(({ metadata, spec }) =>
      spec.volumes.map((volume) => {
        const pvc = volume.ephemeral ? `${metadata.name}-${volume.name}` : volume.persistentVolumeClaim?.claimName;
        return `${metadata.namespace}/${pvc}`;
      }),
    ),
  );
  const allNodes = await view.list(nodes);
  const mounted = allNodes.find((node) => node.metadata.name === name)?.status.volumesInUse ?? [];
  // An attacher that an earlier drain evicted has nowhere to run in a cluster of one node. Then volumes only unmount.
  const canDetach =
    allNodes.some((node) => isReady(node) && !node.spec.unschedulable) ||
    staying.some((pod) => isEvictable(pod) && isCsiDriver(pod) && isReady(pod));
  const attachedNames = new Set(attached.map(({ spec }) => spec.source.persistentVolumeName));
  const leaving = (await view.list(persistentVolumes))
    .filter(({ metadata }) => attachedNames.has(metadata.name))
    .filter(({ spec }) => !pvcsInUse.has(`${spec.claimRef?.namespace}/${spec.claimRef?.name}`))
    .filter(({ spec }) => canDetach || mounted.some((volume) => volume.endsWith(`^${spec.csi?.volumeHandle}`)));
  return leaving.length === 0 ? undefined : `volumes to detach: ${listSome(leaving.map(nameOf), 3)}`;
}
