// The survey that comes before any change: what is due, and everything that stands in its way.
import type { Cluster } from "../cluster/cluster";
import { clusterIdentity } from "../cluster/connect";
import { requireOneCluster, withoutRepeatedRefusals } from "../gates/access";
import { loadGates } from "../gates/all";
import type { Finding } from "../gates/gate";
import { Look } from "../gates/look";
import { describeStores, inspectStores, type StoreReport, type StoreRow } from "../gates/stores";
import { askGates, type GateResult, resultOf } from "../gates/verdicts";
import { checkApproval, digestOf } from "./approval";
import { surveyTurn } from "./attempt";
import { readJournal } from "./journal";
import { readHolder } from "./lease";
import { permissionsNeeded } from "./needs";
import { operationNamed } from "./operations";
import { bystanders } from "./operations/selection";
import { type RunRecord, unfinishedAttempts } from "./record";
import { chooseClass } from "./repair";
import type { Settings } from "./settings";
import type { Operation, Survey, Work } from "./step";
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
  /** There is work due, or the record and locks of a run that died after its last node are still to be closed. */
  isDue: boolean;
  results: GateResult[];
  stateBoundary: BoundaryRow[];
  digest: string;
  approval?: RunRecord["approval"];
}

export async function makePlan(
  cluster: Cluster,
  settings: Settings,
  stack: string,
  imageOverride: Survey["imageOverride"],
): Promise<Plan> {
  const { kube } = cluster;
  const look = new Look(cluster);
  const operation = operationNamed(settings.operation);
  const [identity, history, gates] = await Promise.all([
    clusterIdentity(kube),
    readJournal(kube),
    loadGates(settings.gateModules),
    requireOneCluster(look, settings.parked),
  ]);
  // A misspelt class would otherwise show only after the first reboot.
  if (settings.stores.iscsi.storageClass) await chooseClass(kube, settings);
  const planned = await operation.plan({ look, settings, history, imageOverride });

  const deferred = planned.work.filter((work) => work.due).slice(settings.maxNodes ?? Infinity);
  const work = planned.work.map((item) =>
    deferred.includes(item) ? { ...item, due: false, summary: `${item.summary}, in a later run (maxNodes)` } : item,
  );
  const due = work.filter((item) => item.due);
  const turn = { ...surveyTurn(due, settings, kube.now()), needs: await permissionsNeeded(look, settings) };
  const [gateResults, reports, idleReports, lock] = await Promise.all([
    due.length > 0 ? askGates({ gates, settings: settings.gates }, look, turn) : [],
    inspectStores(look, turn),
    inspectStores(look, surveyTurn(bystanders(cluster, settings, due), settings, turn.now)),
    lockFindings(cluster, stack),
  ]);

  const workDigest = digestOf(settings, due, [...reports, ...idleReports.filter(({ migration }) => migration?.urgent)]);
  const { approval, findings: unapproved } = checkApproval(
    due.length > 0 ? settings.approve : undefined,
    workDigest,
    history,
  );
  const own = [
    ...planned.findings,
    ...leftUnfinished(cluster, settings, history, due),
    ...closedWindow(settings, due, turn.now),
  ];
  return {
    operation,
    via: `Kubernetes context "${kube.context}", ${cluster.machines.via}`,
    cluster: identity,
    history,
    work,
    isDue:
      due.length > 0 ||
      (history.some(({ status }) => status === "running") && !lock.some(({ verdict }) => verdict === "block")),
    deferred: deferred.map(({ node }) => node),
    results: [
      resultOf("plan", own),
      resultOf("lock", due.length > 0 ? lock : []),
      ...withoutRepeatedRefusals(gateResults),
      ...brokenBystanders(gateResults, idleReports, settings),
      resultOf("approval", unapproved),
    ],
    stateBoundary: stateBoundary(settings, [...reports, ...idleReports]),
    digest: workDigest.digest,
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

async function lockFindings({ kube }: Cluster, stack: string): Promise<Finding[]> {
  const holder = await readHolder(kube);
  if (!holder) return [];
  if (holder.expired)
    return [{ verdict: "warn", found: `the Lease of ${holder.description} has expired, and is taken over` }];
  const found = `the Lease is held by ${holder.description}`;
  if (holder.stack === stack) return [{ verdict: "wait", found: `${found}; that is this stack, so it is taken over` }];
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

function closedWindow({ windows }: Settings, due: Work[], now: Date): Finding[] {
  const opens = due.length > 0 ? closedUntil(windows, now) : undefined;
  return opens
    ? [
        {
          verdict: "wait",
          found: `no maintenance window is open until ${opens.toISOString()}, so the roll would pause`,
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
