// Taints the nodes that a run has still to drain, so that an evicted pod goes to a finished node and moves only once.
import { hasLinstor } from "../../cluster/addons/linstor";
import { rookStorageNodes } from "../../cluster/addons/rook-storage";
import type { KubeReader } from "../../cluster/kube/client";
import { type KubeNode, nameOf, nodes } from "../../cluster/kube/kinds";
import { describeError } from "../../cluster/util/errors";
import { flag, type Parsed } from "../../cluster/util/schemas";
import { listSome } from "../../cluster/util/text";
import { traitsOf } from "../../gates/framework/operations";
import { hasOurTaint, untaintCommand } from "../../gates/kubernetes/taint";
import type { NodeHook, Run } from "../framework/step";
import { glance } from "../framework/waiting";
import { writeRun } from "../record/journal";
import { writeTaint } from "./taint-writes";

export const taintsConfig = {
  taintPendingNodes: flag
    .default(true)
    .describe("Put a PreferNoSchedule taint on the nodes that a run has still to drain, so that most pods move once."),
};

declare module "../framework/settings" {
  interface Settings extends Parsed<typeof taintsConfig> {}
}

/** The roll goes on without the taint, so it does not wait long for it. */
const TIME_LIMIT_MS = 10_000;
/** At a run's end, when no further try will come. */
const LAST_TIME_LIMIT_MS = 60_000;

interface Tainting {
  hasBegun?: boolean;
  /** Every node that this run has tried to taint, or found tainted. */
  touched: Set<string>;
  /** Those of them that the taint was then taken off. */
  cleared: Set<string>;
}
const taintings = new WeakMap<Run, Tainting>();

function taintingOf(run: Run): Tainting {
  const tainting = taintings.get(run) ?? { touched: new Set(), cleared: new Set() };
  taintings.set(run, tainting);
  return tainting;
}

// It declares no permissions: every run may patch nodes, and one that may not read Rook's objects taints nothing.
export const taints: NodeHook = {
  name: "taints",

  async beforeDrain(run, { work }) {
    await taintNodesAfter(run, work.node).catch((error: unknown) => {
      run.signal.throwIfAborted();
      run.warn(`pods may move more than once, since ${describeError(error)}`);
    });
    await untaintNode(run, work.node);
  },

  async notify(run, event) {
    // Its drain may have been skipped.
    if (event.type === "node-finished") await untaintNode(run, event.node.node);
    if (event.type === "finished") await untaintAll(run);
  },
};

/** Goes by our mark alone, so it needs no record. What it cannot remove is tried again at the run's end. */
export async function removeTaints(run: Run, seen: KubeNode[], timeout = TIME_LIMIT_MS): Promise<Map<string, Error>> {
  const { touched, cleared } = taintingOf(run);
  const marked = seen.filter(hasOurTaint);
  const failures = await writeTaint(run, marked, false, timeout);
  for (const name of marked.map(nameOf)) {
    touched.add(name);
    if (!failures.has(name)) cleared.add(name);
  }
  return failures;
}

/** Once in a run, before its first cordon. */
async function taintNodesAfter(run: Run, first: string): Promise<void> {
  const { record, work, settings, cluster } = run;
  const tainting = taintingOf(run);
  if (!settings.taintPendingNodes || tainting.hasBegun) return;
  tainting.hasBegun = true;
  const later = work
    .slice(work.findIndex(({ node }) => node === first) + 1)
    .filter(({ staysUp }) => traitsOf({ operation: record.operation, staysUp }).drains)
    .map(({ node }) => node);
  if (later.length === 0) return;

  const pending = await watchedNodes(run, later);
  const chosen = await run
    .retry(() => safeToTaint(cluster.kube, pending), TIME_LIMIT_MS)
    .catch((error: unknown) => {
      throw new Error(`no node is tainted while the storage nodes are not known: ${describeError(error)}`);
    });
  if (chosen.length === 0) return;

  record.tainted = chosen.map(nameOf);
  await run.retry(() => writeRun(cluster.kube, record), TIME_LIMIT_MS);
  for (const name of record.tainted) {
    tainting.touched.add(name);
    tainting.cleared.delete(name);
  }
  const failures = await writeTaint(run, chosen, true, TIME_LIMIT_MS);
  const [error] = failures.values();
  if (error) throw new Error(`${listSome([...failures.keys()])} could not be tainted: ${describeError(error)}`);
}

async function safeToTaint(kube: KubeReader, among: KubeNode[]): Promise<KubeNode[]> {
  const [isLinstor, storage] = await Promise.all([hasLinstor(kube), rookStorageNodes(kube, among)]);
  // Piraeus 2.9.0 deletes the satellite of a node with any taint, and an image need not say which release it is.
  if (isLinstor) return [];
  // Rook takes any taint that it does not tolerate as a refusal, and stops updating that node's OSDs.
  return among.filter((node) => !storage.includes(node));
}

/** A failure is left to the run's end, which tells of it if it lasts. */
async function untaintNode(run: Run, name: string): Promise<void> {
  const { touched, cleared } = taintingOf(run);
  if (!touched.has(name) || cleared.has(name)) return;
  await removeTaints(run, await watchedNodes(run, [name]).catch(() => []));
}

/** On a fresh list, since a watch can lag, and a write that seemed to fail may have landed. */
async function untaintAll(run: Run): Promise<void> {
  const { touched, cleared } = taintingOf(run);
  if (touched.size === 0) return;
  const failures = await run
    .retry(() => run.cluster.kube.list(nodes), LAST_TIME_LIMIT_MS)
    .then(
      (all = []) => removeTaints(run, all, LAST_TIME_LIMIT_MS),
      (error: unknown) => new Map([...touched].filter((name) => !cleared.has(name)).map((name) => [name, error])),
    );
  if (failures.size === 0) return;
  const [names, [error]] = [[...failures.keys()], failures.values()];
  run.warn(
    `could not remove Paceline's taint from ${listSome(names)}: ${describeError(error)}\n` +
      `  The next update removes it. To do so now:\n  ${untaintCommand(names)}`,
  );
}

/** In the order of `names`. From the list that the run's waits keep, so it costs no call. */
async function watchedNodes(run: Run, names: string[]): Promise<KubeNode[]> {
  const all = await glance(run, (view) => view.list(nodes), TIME_LIMIT_MS);
  const byName = new Map(all.map((node) => [nameOf(node), node]));
  return names.flatMap((name) => byName.get(name) ?? []);
}
