// The last check before a disruption. It counts only if it ran without a pause, on fresh lists, under the Lease.
import { isReady, nameOf, nodes } from "../../cluster/kube/kinds";
import type { BeforeSend } from "../../cluster/machines/machine";
import { NotDelivered, Unreachable } from "../../cluster/util/errors";
import { formatDuration, listSome } from "../../cluster/util/text";
import { askEach, type ClusterView } from "../../gates/framework/cluster-view";
import type { Gate, GateContext } from "../../gates/framework/gate";
import { askGates } from "../../gates/framework/verdicts";
import type { Attempt, Run } from "../framework/step";
import { type Condition, since } from "../framework/waiting";
import { idleNodes } from "../framework/work";
import { awaitedBy, pollNodeHooks } from "../gating/gates";

/** How long the check may take. Each time that it is too slow this doubles, so that a large cluster gets through. */
const FIRST_LIMIT_MS = 5_000;
const LAST_LIMIT_MS = 40_000;
/** How long the calls that share a clearance may go on being sent. */
const LASTS_MS = 2_000;
/** After a longer wait, the endpoint that was found may be the very node that was waited for. */
const ROUTE_LASTS_MS = 5_000;

export interface Demands {
  /** Awaited on the watched lists before `first`, whose complaints it may explain. `last` must ask it again. */
  before?: Condition;
  /** Awaited on the watched lists, and then asked once more. */
  first?: Condition;
  /** Asked once, after the Lease: what is quick to read, and quick to change. */
  last?: Condition;
  timeout?: number;
  /** Nothing is expected to stand in the way, so the first look is the last check itself. */
  isLikely?: boolean;
}

export interface Clearance {
  isFresh(): boolean;
}

export async function awaitClearance(run: Run, demands: Demands): Promise<Clearance> {
  const { before, first, last } = demands;
  let limit = FIRST_LIMIT_MS;
  const confirm: Condition = async (view) => {
    const began = Date.now();
    const awaited = await first?.(view).catch(async (error: unknown) => {
      const cause = await before?.(view);
      if (cause) return cause;
      throw error;
    });
    if (awaited) return awaited;
    await run.renewLock(view);
    const awaitedLast = await last?.(view.anew());
    if (awaitedLast || since(began) <= limit) return awaitedLast;
    const tooSlow = `the cluster to answer a last check within ${formatDuration(limit)}`;
    limit = Math.min(2 * limit, LAST_LIMIT_MS);
    return tooSlow;
  };
  await awaitOnWatches(run, demands, confirm);
  const givenAt = Date.now();
  return { isFresh: () => since(givenAt) <= LASTS_MS && !run.signal.aborted };
}

/** Without `confirm` this clears nothing. It only does the waiting, for a clearance that follows. */
export function awaitOnWatches(run: Run, demands: Demands, confirm?: Condition): Promise<void> {
  const { before, first, timeout } = demands;
  let goesStraightOn = demands.isLikely && confirm;
  const watched: Condition = async (view) => {
    const awaited = goesStraightOn ? undefined : ((await before?.(view)) ?? (await first?.(view)));
    goesStraightOn = false;
    return awaited;
  };
  return run.until(timeout ?? run.settings.timeouts.recover, watched, { confirm });
}

/** For a call to a machine, which takes time to reach. The clearance is got again if it has gone stale meanwhile. */
export async function clearToSend(run: Run, demands: Demands): Promise<BeforeSend> {
  let clearance = await awaitClearance(run, demands);
  return async () => {
    if (clearance.isFresh()) return;
    const began = Date.now();
    clearance = await awaitClearance(run, demands);
    if (since(began) > ROUTE_LASTS_MS) throw new NotDelivered("the way to the node was found too long ago");
  };
}

/** For a call that is safe to repeat. Each try needs a clearance of its own. */
export async function retryWithClearance(
  run: Run,
  demands: Demands,
  send: (beforeSend: BeforeSend) => Promise<unknown>,
): Promise<void> {
  const { boot, recover } = run.settings.timeouts;
  await run.retry(async () => send(await clearToSend(run, demands)), demands.timeout ?? boot + recover);
}

/** Requires that no other node is out, which no setting turns off, and then `more`. */
export function aloneAnd(run: Run, attempt: Attempt, more: Demands = {}): Demands {
  return {
    ...more,
    before: (view) => otherNodesOut(attempt, view),
    async last(view) {
      const awaited = await Promise.all([
        otherNodesOut(attempt, view),
        silentNodes(run, attempt, view),
        more.last?.(view),
      ]);
      return awaited.find(Boolean);
    },
  };
}

export function guardsAgree(
  run: Run,
  attempt: Attempt,
  isGuard: (gate: Gate) => unknown,
  context?: Partial<GateContext>,
): Condition {
  const guards = { ...run.gates, gates: run.gates.gates.filter(isGuard) };
  return async (view) => {
    await pollNodeHooks(run, view);
    return awaitedBy(await askGates(guards, view, { ...attempt.gateContext("pre"), ...context }));
  };
}

/** The gates that protect quorum and data, for a node whose own absence is by now expected. */
export function mayLoseNode(run: Run, attempt: Attempt): Condition {
  return guardsAgree(run, attempt, (gate) => gate.guardsReboot, { excused: [attempt.work.node] });
}

async function otherNodesOut(attempt: Attempt, view: ClusterView): Promise<string | undefined> {
  const leftAlone = [attempt.work.node, ...attempt.gateContext("pre").policy.parked];
  const out = (await view.list(nodes))
    .filter((node) => !leftAlone.includes(node.metadata.name) && (node.spec.unschedulable || !isReady(node)))
    .map((node) => `${node.metadata.name} (${isReady(node) ? "cordoned" : "NotReady"})`);
  return out.length === 0 ? undefined : `other nodes to be in service: ${listSome(out)}`;
}

/** Kubernetes goes on calling a node Ready for most of a minute after it has died or restarted, so each is asked. */
async function silentNodes({ cluster }: Run, attempt: Attempt, view: ClusterView): Promise<string | undefined> {
  const others = idleNodes(cluster, attempt.gateContext("pre").policy, [attempt.work]).map(({ node }) => node);
  const answers = await askEach(others, async (node) => cluster.machine(node).bootId());
  const silent = others.filter((node) => answers.get(node) instanceof Unreachable);
  if (silent.length > 0) return `other nodes to answer: ${listSome(silent)}`;
  const booting = (await view.list(nodes)).filter(({ metadata, status }) => {
    const bootId = answers.get(metadata.name);
    return typeof bootId === "string" && bootId !== status.nodeInfo.bootID;
  });
  return booting.length === 0 ? undefined : `other nodes to finish booting: ${listSome(booting.map(nameOf))}`;
}
