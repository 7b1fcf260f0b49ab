// The plan that comes before any change: what is due, and everything that stands in its way.
import { clusterIdentity } from "../../cluster/connect";
import { nodes } from "../../cluster/kube/kinds";
import type { Cluster } from "../../cluster/machines/cluster";
import { ClusterView } from "../../gates/framework/cluster-view";
import type { Finding } from "../../gates/framework/gate";
import { askGates, type GateChoice, type GateResult, resultOf } from "../../gates/framework/verdicts";
import { withoutRepeatedRefusals } from "../../gates/kubernetes/access";
import { requireOneCluster } from "../../gates/kubernetes/same-cluster";
import { hasOurTaint } from "../../gates/kubernetes/taint";
import { chooseGates } from "../../gates/load";
import { describeStores } from "../../gates/stores/catalogue";
import type { StoreReport, StoreRow } from "../../gates/stores/common/store";
import { inspectStores } from "../../gates/stores/inspect";
import { contextForPlan, contextsForPlan, disturbancesIn } from "../framework/gate-context";
import { isPauseRequested } from "../framework/pause";
import type { Settings } from "../framework/settings";
import type { Operation, PlanContext, Work } from "../framework/step";
import { idleNodes } from "../framework/work";
import { heldInVainFor } from "../lock/kured";
import { type Holder, readHolder } from "../lock/lease";
import { judgeMarkedFences, markedFences } from "../node-hooks/fence-labels";
import { operations } from "../operations";
import { permissionsNeeded } from "../rbac/needs";
import { mergeRuns } from "../record/history";
import { lackedBy, readJournal } from "../record/journal";
import { asIfFinished, type RunRecord } from "../record/schema";
import { hasLeftovers } from "../steps/leftovers";
import { judgeRepairPods } from "../steps/migrate/plan";
import { judgeTrial } from "../steps/recover/trial-plan";
import { judgeSnapshotFolder } from "../steps/snapshot";
import { changedSafeguardNames, checkApproval, digestOf, type WorkDigest } from "./approval";
import {
  brokenIdleNodes,
  closedWindow,
  type Hold,
  holdOf,
  requestedPause,
  cordonedWithoutRecord,
  leftTainted,
  leftUnfinished,
  lockFindings,
  fallbackAddresses,
  lostEntries,
  sealedMeanwhile,
  stillBooting,
  stillToRecover,
} from "./findings";
import { parkedWhileOff, stillOff } from "./returns";

export type BoundaryRow = StoreRow & { nodes: Record<string, { fingerprint?: string; findings: Finding[] }> };

export interface Plan {
  operation: Operation;
  gates: GateChoice;
  /** The cluster as the plan saw it. */
  view: ClusterView;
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
  sameNameHolder?: Holder;
  isLeaseLive: boolean;
  /** What would pause the run before its first node. */
  heldBy?: Hold;
  results: GateResult[];
  stateBoundary: BoundaryRow[];
  workDigest: WorkDigest;
  /** For a hop of a converge, that of the whole path. */
  digest: string;
  converge?: RunRecord["converge"];
  /** The paths of the safeguards and commands that the config sets. */
  safeguards: string[];
  approval?: RunRecord["approval"];
}

export async function makePlan(
  cluster: Cluster,
  settings: Settings,
  stack: string,
  imageOverride: PlanContext["imageOverride"],
  stackRuns: RunRecord[],
  operation = operations[settings.operation],
  /** Nodes that a run before this one will have returned to service. */
  returning: string[] = [],
): Promise<Plan> {
  const { kube } = cluster;
  const view = new ClusterView(cluster);
  const identity = await clusterIdentity(kube);
  const [journal, holder, fenced, gates, isPaused] = await Promise.all([
    readJournal(kube, identity),
    readHolder(kube),
    markedFences(kube),
    chooseGates(settings),
    isPauseRequested(kube),
    requireOneCluster(view, settings.parked),
  ]);
  const recorded = mergeRuns(
    journal,
    stackRuns.filter((run) => run.cluster === identity),
  );
  const unjournalled = lackedBy(journal, recorded);
  const history = asIfFinished(recorded, returning);
  const isForecast = returning.length > 0;
  const planned = await operation.plan({ view, settings, history, imageOverride, isForecast });

  const off = await stillOff(view, settings, history, planned.work);
  const offNodes = off.flatMap(({ node }) => node ?? []);
  const isOff = ({ node }: Work): boolean => offNodes.includes(node);
  const possible = planned.work.map((item) => (isOff(item) ? { ...item, due: false, summary: "is off" } : item));

  const deferred = possible.filter((work) => work.due).slice(settings.maxNodes ?? Infinity);
  const work = possible.map((item) =>
    deferred.includes(item) ? { ...item, due: false, summary: `${item.summary}, in a later run (maxNodes)` } : item,
  );
  const due = work.filter((item) => item.due);
  const needs = await permissionsNeeded(view, settings, gates);
  const snapshots = operation.takesSnapshot?.(due) ? settings.snapshots : undefined;
  const gated = due.filter(({ shutDown }) => !shutDown);
  const contexts = contextsForPlan(gated, settings, kube.now()).map((each) => ({
    ...each,
    excused: [...each.excused, ...returning, ...offNodes],
    needs,
    snapshots,
    disturbances: disturbancesIn(history, settings),
  }));
  const context = contexts[0]!;
  const idle = idleNodes(cluster, settings, due).filter((item) => !isOff(item));
  const [gateResults, reports, idleReports, trial] = await Promise.all([
    gated.length > 0 ? Promise.all(contexts.map((each) => askGates(gates, view, each))).then((all) => all.flat()) : [],
    context.staysUp ? [] : inspectStores(view, context),
    inspectStores(view, contextForPlan(idle, settings, context.now)),
    judgeTrial(view, context, settings),
  ]);
  const lock = lockFindings(holder, stack);
  const isLeft = holder !== undefined || fenced.length > 0 || history.some(({ status }) => status === "running");
  const isLocked = lock.some(({ verdict }) => verdict === "block");

  const repairs = [...reports, ...idleReports.filter(({ migration }) => migration?.urgent)];
  const workDigest = digestOf(settings, due, repairs);
  const { approval, findings: unapproved } = checkApproval(
    due.length > 0 ? settings.approve : undefined,
    workDigest,
    history,
  );
  const own = [
    ...off,
    ...parkedWhileOff(view, settings, history),
    ...planned.findings,
    ...leftUnfinished(cluster, settings, history, due),
    ...(isLocked || isForecast ? [] : cordonedWithoutRecord(await view.list(nodes), settings, history, due)),
    ...(isLocked ? [] : leftTainted(await view.list(nodes))),
    ...(isLocked ? [] : judgeMarkedFences(fenced, history)),
    ...closedWindow(settings, due, context.now),
    ...requestedPause(isPaused, due),
    ...lostEntries(journal, unjournalled),
    ...trial,
    ...(gated.length > 0 ? await judgeRepairPods(view, context, settings, repairs) : []),
    ...(await stillToRecover(
      view,
      settings,
      history,
      due.filter(({ shutDown }) => shutDown !== "off"),
    )),
    ...(due.length > 0 ? [] : await stillBooting(view, work)),
    ...(due.length > 0 ? [] : await sealedMeanwhile(view, settings, context)),
    ...(due.length > 0 && operation.takesSnapshot?.(due) ? judgeSnapshotFolder(settings.snapshots) : []),
  ];
  return {
    operation,
    gates,
    view,
    via: `Kubernetes context "${kube.context}", ${cluster.machines.via}`,
    cluster: identity,
    history: recorded,
    work,
    isDue: due.length > 0 || (!isLocked && !isForecast && (isLeft || (await hasMoreLeft(view, settings, history)))),
    unjournalled,
    sameNameHolder: holder?.stack === stack && !holder.expired ? holder : undefined,
    isLeaseLive: holder !== undefined && !holder.expired,
    heldBy: holdOf(settings, due, context.now, isPaused),
    deferred: deferred.map(({ node }) => node),
    results: [
      { ...resultOf("plan", own), notes: [...(planned.notes ?? []), ...fallbackAddresses(cluster, due)] },
      // Even with nothing due: what another stack has under way cannot be told from what a dead run left.
      resultOf("lock", due.length > 0 || isLocked ? lock : []),
      ...withoutRepeatedRefusals(gateResults),
      ...brokenIdleNodes(gateResults, idleReports, settings),
      resultOf("approval", unapproved),
    ],
    stateBoundary: stateBoundary(settings, [...reports, ...idleReports]),
    workDigest,
    digest: workDigest.digest,
    safeguards: changedSafeguardNames(settings),
    approval,
  };
}

async function hasMoreLeft(view: ClusterView, { parked }: Settings, history: RunRecord[]): Promise<boolean> {
  const [leftovers, heldFor] = await Promise.all([
    hasLeftovers(view.cluster.kube),
    heldInVainFor(view, parked, history),
  ]);
  return leftovers || heldFor !== undefined || (await view.list(nodes)).some(hasOurTaint);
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
