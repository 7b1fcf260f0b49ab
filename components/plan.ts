// The survey that comes before any change: what is due, and everything that stands in its way.
import type { Cluster } from "../cluster/cluster";
import { clusterIdentity } from "../cluster/connect";
import { describeError } from "../cluster/errors";
import { type KubeNode, nodes } from "../cluster/kube/kinds";
import { listSome } from "../cluster/values";
import { requireOneCluster, withoutRepeatedRefusals } from "../gates/access";
import { chooseGates } from "../gates/all";
import { describeBoot, FINISH_BOOT, isOurCordon } from "../gates/core";
import type { Finding } from "../gates/gate";
import { askEach, Look } from "../gates/look";
import { describeStores, inspectStores, type StoreReport, type StoreRow } from "../gates/stores";
import { askGates, type GateResult, resultOf } from "../gates/verdicts";
import { changedSafeguardNames, checkApproval, digestOf } from "./approval";
import { surveyTurn } from "./attempt";
import { judgeMarkedFences, markedFences } from "./chores/fence-marks";
import { mergeRuns } from "./history";
import { isRebuilt, lackedBy, readJournal } from "./journal";
import { type Holder, readHolder } from "./lease";
import { permissionsNeeded } from "./needs";
import { operationNamed } from "./operations";
import { bystanders } from "./operations/selection";
import { type RunRecord, unfinishedAttempts } from "./record";
import { hasLeftovers, judgeTrial } from "./repair";
import type { Settings } from "./settings";
import type { Operation, Survey, Work } from "./step";
import { judgeSnapshotFolder } from "./steps/snapshot";
import { closedUntil } from "./windows";

export type BoundaryRow = StoreRow & { nodes: Record<string, { fingerprint?: string; findings: Finding[] }> };

export interface Plan {
  operation: Operation;
  /** Names the contexts in use. */
  via: string;
  cluster: string;
  history: RunRecord[];
  /** Every selected node, in order. Those left for a later run are not due. */
  work: Work[];
  deferred: string[];
  /** There is work due, or what an earlier run has left is still to be cleared away. */
  isDue: boolean;
  /** The part of `history` that the journal lacks. */
  unjournalled: RunRecord[];
  /** The live Lease of a stack with this one's name, which may or may not be this stack. */
  namesake?: Holder;
  results: GateResult[];
  stateBoundary: BoundaryRow[];
  digest: string;
  /** The paths of the safeguards and commands that the config sets. */
  safeguards: string[];
  approval?: RunRecord["approval"];
}

export async function makePlan(
  cluster: Cluster,
  settings: Settings,
  stack: string,
  imageOverride: Survey["imageOverride"],
  stackRuns: RunRecord[],
): Promise<Plan> {
  const { kube } = cluster;
  const look = new Look(cluster);
  const operation = operationNamed(settings.operation);
  const identity = await clusterIdentity(kube);
  const [journal, holder, fenced, gates] = await Promise.all([
    readJournal(kube, identity),
    readHolder(kube),
    markedFences(kube),
    chooseGates(settings),
    requireOneCluster(look, settings.parked),
  ]);
  const history = mergeRuns(
    journal,
    stackRuns.filter((run) => run.cluster === identity),
  );
  const unjournalled = lackedBy(journal, history);
  const planned = await operation.plan({ look, settings, history, imageOverride });

  const deferred = planned.work.filter((work) => work.due).slice(settings.maxNodes ?? Infinity);
  const work = planned.work.map((item) =>
    deferred.includes(item) ? { ...item, due: false, summary: `${item.summary}, in a later run (maxNodes)` } : item,
  );
  const due = work.filter((item) => item.due);
  const turn = { ...surveyTurn(due, settings, kube.now()), needs: await permissionsNeeded(look, settings) };
  const [gateResults, reports, idleReports, trial] = await Promise.all([
    due.length > 0 ? askGates(gates, look, turn) : [],
    inspectStores(look, turn),
    inspectStores(look, surveyTurn(bystanders(cluster, settings, due), settings, turn.now)),
    judgeTrial(look, turn, settings),
  ]);
  const lock = lockFindings(holder, stack);
  const isLeft = holder !== undefined || fenced.length > 0 || history.some(({ status }) => status === "running");
  const isLocked = lock.some(({ verdict }) => verdict === "block");

  const workDigest = digestOf(settings, due, [...reports, ...idleReports.filter(({ migration }) => migration?.urgent)]);
  const { approval, findings: unapproved } = checkApproval(
    due.length > 0 ? settings.approve : undefined,
    workDigest,
    history,
  );
  const own = [
    ...planned.findings,
    ...leftUnfinished(cluster, settings, history, due),
    ...(isLocked ? [] : cordonedWithoutRecord(await look.list(nodes), settings, history, due)),
    ...(isLocked ? [] : judgeMarkedFences(fenced, history)),
    ...closedWindow(settings, due, turn.now),
    ...lostEntries(journal, unjournalled),
    ...trial,
    ...(due.length > 0 ? [] : await stillBooting(look, work)),
    ...(due.length > 0 && operation.takesSnapshot?.(due) ? judgeSnapshotFolder(settings.snapshots) : []),
  ];
  return {
    operation,
    via: `Kubernetes context "${kube.context}", ${cluster.machines.via}`,
    cluster: identity,
    history,
    work,
    isDue: due.length > 0 || (!isLocked && (isLeft || (await hasLeftovers(kube)))),
    unjournalled,
    namesake: holder?.stack === stack && !holder.expired ? holder : undefined,
    deferred: deferred.map(({ node }) => node),
    results: [
      resultOf("plan", own),
      // Even with nothing due: what another stack has under way cannot be told from what a dead run left.
      resultOf("lock", due.length > 0 || isLocked ? lock : []),
      ...withoutRepeatedRefusals(gateResults),
      ...brokenBystanders(gateResults, idleReports, settings),
      resultOf("approval", unapproved),
    ],
    stateBoundary: stateBoundary(settings, [...reports, ...idleReports]),
    digest: workDigest.digest,
    safeguards: changedSafeguardNames(settings),
    approval,
  };
}

/** Evicted pods could not attach their volumes there. A rollback goes ahead, since that may be the damage it undoes. */
function brokenBystanders(results: GateResult[], reports: StoreReport[], { operation }: Settings): GateResult[] {
  if (!results.some(({ gate }) => gate === "stores")) return [];
  const findings = reports.filter(({ store }) => store === "iscsi").flatMap((report) => report.findings);
  return [
    resultOf(
      "stores",
      findings.map((found) => (operation === "rollback" ? { ...found, verdict: "warn" } : found)),
    ),
  ];
}

/** With nothing due no gate is asked, but a node that is on its target for an unfinished boot will not stay there. */
async function stillBooting({ cluster }: Look, work: Work[]): Promise<Finding[]> {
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

function lockFindings(holder: Holder | undefined, stack: string): Finding[] {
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

function leftUnfinished(cluster: Cluster, settings: Settings, history: RunRecord[], due: Work[]): Finding[] {
  const attempts = unfinishedAttempts(history);
  return unfinishedElsewhere(cluster, settings, history, due).map((node) => ({
    verdict: "block",
    node,
    found: `run ${attempts.get(node)?.run} (${attempts.get(node)?.operation}) left ${node} unfinished, and this run leaves it out`,
    fix: "Finish or roll back that node first, or list it in paceline:parked.",
  }));
}

function cordonedWithoutRecord(all: KubeNode[], { parked }: Settings, history: RunRecord[], due: Work[]): Finding[] {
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

function lostEntries(journal: RunRecord[], unjournalled: RunRecord[]): Finding[] {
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

function closedWindow({ windows }: Settings, due: Work[], now: Date): Finding[] {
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

function stateBoundary(settings: Settings, reports: StoreReport[]): BoundaryRow[] {
  return describeStores(settings).map((row) => {
    const own = reports.filter(({ store }) => store === row.name);
    const nodes = own.map(
      ({ node, fingerprint, findings }) =>
        [node, { fingerprint, findings: resultOf(row.name, findings).findings }] as const,
    );
    return { ...row, nodes: Object.fromEntries(nodes) };
  });
}
