// What is done once, under the lock, before the first node of an operation that reboots.
import pRetry from "p-retry";
import { describeError } from "../../cluster/errors";
import { isReady, nameOf, nodes } from "../../cluster/kube/kinds";
import type { BeforeSend, Target } from "../../cluster/machine";
import { TalosError } from "../../cluster/talos/failures";
import { askEach, Look } from "../../gates/look";
import { inspectStores } from "../../gates/stores";
import { surveyTurn } from "../attempt";
import { writeRun } from "../journal";
import { pullRepairImage } from "../repair";
import { mayRepair, repair } from "../steps/migrate";
import { requireMayStart } from "../steps/preflight";
import { GaveUp, withDeadline } from "../waiting";
import { bystanders } from "./selection";
import { type Attempt, Pause, type Run } from "../step";

const PULL_RETRIES = 3;

/** From 1.14 Talos tries only once. Before that it tries for 20 minutes, and says why only in its log. */
export async function pull(
  run: Run,
  node: string,
  target: Target,
  beforeSend: BeforeSend = () => run.confirmLock(),
): Promise<void> {
  const signal = withDeadline(run.signal, run.settings.timeouts.boot);
  const tryOnce = (): Promise<void> => run.insist(() => run.cluster.machine(node).pull(target, signal, beforeSend));
  const mayPass = (error: Error): boolean => error instanceof TalosError && !/not found/i.test(error.message);
  await pRetry(tryOnce, { retries: PULL_RETRIES, shouldRetry: mayPass, signal: run.signal }).catch((error: unknown) => {
    if (!(error instanceof GaveUp) || run.cluster.machines.kind !== "talos") throw error;
    throw new Error(`${error.message}. If the registry refuses the image, \`talosctl dmesg\` on ${node} says why.`);
  });
}

/** Talos collects an unused image after an hour or so, and a pull after the drain is downtime. */
export async function pullAgain(run: Run, { work }: Attempt): Promise<void> {
  if (work.target && !work.resumes && work !== run.work[0])
    await pull(run, work.node, work.target, () => requireMayStart(run));
}

/**
 * So that a missing image stops the run before it begins. From Talos 1.13 it also spares the download after the drain.
 * A node that resumes may still be down, and pulls in its turn.
 */
export async function pullEverywhere(run: Run): Promise<void> {
  const targets = new Map(run.work.filter((work) => !work.resumes).map((work) => [work.node, work.target]));
  let pulled = 0;
  run.status(`pulling the image on ${targets.size} node(s)`);
  const results = await askEach([...targets.keys()], async (node) => {
    const target = targets.get(node);
    if (target) await pull(run, node, target, () => requireMayStart(run));
    run.status(`pulled the image on ${++pulled} of ${targets.size} node(s)`);
  });
  for (const result of results.values()) if (result instanceof Pause) throw result;
  const faults = [...results].flatMap(([node, result]) =>
    result instanceof Error ? `${node}: ${describeError(result)}` : [],
  );
  if (faults.length > 0) throw new Error(`the image could not be pulled, so no node was touched\n${faults.join("\n")}`);
}

/** A node that cannot attach volumes today is repaired before any drain could send workloads to it. */
export async function repairWhatIsBroken(run: Run): Promise<void> {
  const { cluster, settings, work } = run;
  if (settings.gates.stores?.off || !mayRepair(run)) return;
  const turn = surveyTurn([...work, ...bystanders(cluster, settings, work)], settings, cluster.kube.now());
  const reports = (await inspectStores(new Look(cluster), turn)).filter(
    ({ node, migration }) => migration?.urgent || (migration && work.some((item) => item.node === node)),
  );
  // A node that is down can run no pod. It is repaired when it returns.
  const ready = (await run.insist(() => new Look(cluster).list(nodes))).filter(isReady).map(nameOf);
  const affected = turn.subjects.filter(
    ({ name }) => ready.includes(name) && reports.some(({ node }) => node === name),
  );
  if (affected.length > 0) await requireMayStart(run);
  await pullRepairImage(
    run,
    affected.map(({ name }) => name),
  );
  for (const subject of affected) {
    if (!reports.some(({ node, migration }) => node === subject.name && migration?.urgent)) continue;
    await requireMayStart(run);
    run.record.repairs.push(...(await repair(run, subject, turn, { onlyUrgent: true })));
    await run.insist(() => writeRun(cluster.kube, run.record));
  }
}
