// What the plan itself finds wrong, apart from the gates.
import { type KubeNode, nameOf } from "../../cluster/kube/kinds";
import type { Cluster } from "../../cluster/machines/cluster";
import { describeError } from "../../cluster/util/errors";
import { listSome } from "../../cluster/util/text";
import { judgeWorkloads, readWorkloads } from "../../gates/drain/workloads";
import { askEach, ClusterView } from "../../gates/framework/cluster-view";
import { couldNotRead, type Finding, type GateContext } from "../../gates/framework/gate";
import { traitsOf } from "../../gates/framework/operations";
import { type GateResult, resultOf } from "../../gates/framework/verdicts";
import { isOurCordon } from "../../gates/kubernetes/cordon";
import { describeBoot, FINISH_BOOT } from "../../gates/kubernetes/nodes";
import { hasOurTaint, untaintCommand } from "../../gates/kubernetes/taint";
import { sealedReplicas } from "../../gates/openbao/gate";
import type { StoreReport } from "../../gates/stores/common/store";
import { UNPAUSE } from "../framework/pause";
import type { Settings } from "../framework/settings";
import type { Work } from "../framework/step";
import { closedUntil } from "../framework/windows";
import type { Holder } from "../lock/lease";
import { isRebuilt } from "../record/journal";
import { type RunRecord, unfinishedAttempts } from "../record/schema";

/** Evicted pods could not attach their volumes there. A rollback goes ahead, since that may be the damage it undoes. */
export function brokenIdleNodes(results: GateResult[], reports: StoreReport[], settings: Settings): GateResult[] {
  if (!results.some(({ gate }) => gate === "stores")) return [];
  const findings = reports.filter(({ store }) => store === "iscsi").flatMap((report) => report.findings);
  return [
    resultOf(
      "stores",
      findings.map((found) => (traitsOf(settings).isRollback ? { ...found, verdict: "warn" } : found)),
    ),
  ];
}

/** With nothing due no gate is asked, but a node that is on its target for an unfinished boot will not stay there. */
export async function stillBooting({ cluster }: ClusterView, work: Work[]): Promise<Finding[]> {
  const answered = work.filter(({ from, wholeCluster }) => from && !wholeCluster).map(({ node }) => node);
  const answers = await askEach(answered, async (node) => {
    const machine = cluster.machine(node);
    const boot = await machine.bootStatus?.();
    return boot?.stage === "booting" ? describeBoot(node, boot, await machine.services()) : undefined;
  });
  return [...answers].flatMap(([node, answer]): Finding[] => {
    if (answer instanceof Error)
      return [{ verdict: "block", node, found: `could not read its stage: ${describeError(answer)}` }];
    return answer ? [{ verdict: "block", node, found: answer, fix: FINISH_BOOT }] : [];
  });
}

/** With nothing due this stands in for the gate. It only warns, so what cannot be read holds nothing up. */
export async function sealedMeanwhile(view: ClusterView, settings: Settings, context: GateContext): Promise<Finding[]> {
  if (settings.gates.openbao?.off) return [];
  return sealedReplicas(view, context).catch((error: unknown) => [
    { ...couldNotRead("whether OpenBao is sealed", error, context), verdict: "warn" },
  ]);
}

/** An address in that file may be out of date, and nothing else vouches for it. */
export function fallbackAddresses({ members }: Cluster, due: Work[]): string[] {
  const names = members.flatMap(({ name, addressSource }) => (addressSource === "fallback file" ? name : []));
  return due.length > 0 && names.length > 0 ? [`reached by way of paceline:addresses: ${listSome(names)}`] : [];
}

/** A node that resumes is finished only when the workloads that it had are back. */
export async function stillToRecover(
  view: ClusterView,
  settings: Settings,
  history: RunRecord[],
  due: Work[],
): Promise<Finding[]> {
  const resumed = [...unfinishedAttempts(history).values()].filter(({ node }) =>
    due.some((work) => work.node === node),
  );
  // Another gate reports a list that cannot be read.
  const facts = resumed.length > 0 ? await readWorkloads(view).catch(() => undefined) : undefined;
  return resumed.flatMap(({ node, workloads = [] }) =>
    (facts ? judgeWorkloads(facts, workloads, settings.ignoreWorkloads) : [])
      .filter(({ verdict }) => verdict === "wait")
      .map((finding) => ({ ...finding, node, found: `the roll will wait, since ${finding.found}` })),
  );
}

export function lockFindings(holder: Holder | undefined, stack: string): Finding[] {
  if (!holder) return [];
  if (holder.expired)
    return [{ verdict: "warn", found: `the Lease of ${holder.description} has expired, and is taken over` }];
  const found = `the Lease is held by ${holder.description}`;
  if (holder.stack === stack) return [];
  return [
    { verdict: "block", found, fix: "Let that roll finish. If it has died, its Lease expires within 3 minutes." },
  ];
}

/** Nodes that an earlier run left out, and that this one would not finish. */
export function unfinishedElsewhere(cluster: Cluster, settings: Settings, history: RunRecord[], due: Work[]): string[] {
  const exists = (node: string): boolean => cluster.members.some(({ name, registered }) => name === node && registered);
  return [...unfinishedAttempts(history).keys()].filter(
    (node) => exists(node) && !settings.parked.includes(node) && !due.some((work) => work.node === node),
  );
}

export function leftUnfinished(cluster: Cluster, settings: Settings, history: RunRecord[], due: Work[]): Finding[] {
  const attempts = unfinishedAttempts(history);
  return unfinishedElsewhere(cluster, settings, history, due).map((node) => ({
    verdict: "block",
    node,
    found: `run ${attempts.get(node)?.run} (${attempts.get(node)?.operation}) left ${node} unfinished, and this run leaves it out`,
    fix: "Finish or roll back that node first, or list it in paceline:parked.",
  }));
}

export function cordonedWithoutRecord(
  all: KubeNode[],
  { parked }: Settings,
  history: RunRecord[],
  due: Work[],
): Finding[] {
  const unfinished = unfinishedAttempts(history);
  return all
    .filter((node) => isOurCordon(node) && !unfinished.has(node.metadata.name) && !parked.includes(node.metadata.name))
    .map(({ metadata: { name: node } }) => {
      const found = `${node} has Paceline's cordon, and the record of that attempt is lost`;
      if (due.some((work) => work.node === node && work.resumes)) return { verdict: "warn", node, found };
      const fix = `Include it in an upgrade or a reboot. If you know it to be well: kubectl uncordon ${node}`;
      return { verdict: "block", node, found, fix };
    });
}

/** The command is for when this update is blocked, or is only a preview. */
export function leftTainted(all: KubeNode[]): Finding[] {
  const names = all.filter(hasOurTaint).map(nameOf);
  if (names.length === 0) return [];
  const found = `an earlier run left Paceline's taint on ${listSome(names)}`;
  return [{ verdict: "warn", found, fix: `The next run removes it. To do so now: ${untaintCommand(names)}` }];
}

export function lostEntries(journal: RunRecord[], unjournalled: RunRecord[]): Finding[] {
  const numbers = (runs: RunRecord[]): string =>
    `${runs.length > 1 ? "runs" : "run"} ${listSome(runs.map(({ number }) => String(number)))}`;
  const rebuilt = journal.filter((run) => isRebuilt(run) && !unjournalled.some(({ number }) => number === run.number));
  const notices = [
    unjournalled.length > 0 &&
      `the journal lacks all or part of ${numbers(unjournalled)}, as after pruning or restoring etcd. ` +
        "The stack's outputs stand in, and the next run with work to do writes them back",
    rebuilt.some(({ status }) => status === "running") &&
      `the journal has lost the entry of ${numbers(rebuilt)}, which is rebuilt from its attempts`,
  ];
  return notices.flatMap((found) => (found ? { verdict: "warn", found } : []));
}

export function closedWindow({ windows }: Settings, due: Work[], now: Date): Finding[] {
  const opens = due.length > 0 ? closedUntil(windows, now) : undefined;
  return opens
    ? [
        {
          verdict: "wait",
          found: `no maintenance window is open until ${opens.toISOString()}, so the roll would ${due[0]?.resumes ? `finish ${due[0].node} if it is still out, and ` : ""}pause`,
        },
      ]
    : [];
}

export function requestedPause(isPaused: boolean, due: Work[]): Finding[] {
  const found = "the operator has asked for a pause, so the roll would begin no node";
  return isPaused && due.length > 0 ? [{ verdict: "wait", found, fix: UNPAUSE }] : [];
}

export interface Hold {
  waitsFor: "window" | "operator";
  opensAt?: string;
}

/** Nothing holds back a node that an earlier run may have left out of service. */
export function holdOf({ windows }: Settings, [first]: Work[], now: Date, isPaused: boolean): Hold | undefined {
  if (!first || first.resumes) return undefined;
  const opensAt = closedUntil(windows, now)?.toISOString();
  return isPaused || opensAt ? { waitsFor: isPaused ? "operator" : "window", opensAt } : undefined;
}
