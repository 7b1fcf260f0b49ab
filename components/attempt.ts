import type { Phase, Turn } from "../gates/gate";
import { writeNode } from "./journal";
import { FORMAT, type NodeRecord, unfinishedAttempts } from "./record";
import type { Settings } from "./settings";
import type { Attempt, Run, Work } from "./step";

export function beginAttempt(run: Run, work: Work): Attempt {
  const { kube } = run.cluster;
  const { operation, request, number } = run.record;
  const record: NodeRecord = {
    format: FORMAT,
    run: number,
    node: work.node,
    role: work.role,
    operation,
    request,
    status: "running",
    startedAt: kube.now().toISOString(),
    unfinished: false,
    changed: false,
    target: work.target,
    steps: [],
    gates: {},
    migrations: [],
    postconditions: [],
    notes: {},
    ...inheritance(unfinishedAttempts(run.history).get(work.node), run, work),
  };
  run.record.nodes.push(record);

  return {
    work,
    record,
    inheritsChange: record.changed,
    save: () => (run.frozen ? Promise.resolve() : run.insist(() => writeNode(kube, record))),
    turn: (phase) => turnOf(run, work, record, phase),
    require(name, held, detail) {
      record.postconditions = [...record.postconditions.filter((other) => other.name !== name), { name, held, detail }];
      if (!held) throw new Error(detail ?? `${name}: does not hold`);
    },
  };
}

/** Any run takes over what must be undone or waited for. The same work also keeps the evidence from before it began. */
function inheritance(earlier: NodeRecord | undefined, run: Run, work: Work): Partial<NodeRecord> {
  // Only its cordon tells of an attempt whose record is lost, so anything may have been done to the node.
  if (!earlier) return work.resumes ? { unfinished: true, changed: true } : {};
  const { changed, workloads, notes, before, rollbackPlan, command, exception, migrations } = structuredClone(earlier);
  const duties = { resumes: earlier.run, unfinished: true, changed, workloads, notes };
  const isOfImage = earlier.operation === "upgrade" || earlier.operation === "rollback";
  const isSameWork =
    earlier.operation === run.record.operation && (isOfImage || earlier.request === run.record.request);
  return isSameWork
    ? { ...duties, target: work.target ?? earlier.target, before, rollbackPlan, command, exception, migrations }
    : duties;
}

function turnOf(run: Run, work: Work, record: NodeRecord, phase: Phase): Turn {
  const { node: name, role, target } = work;
  const since = {
    bootIdBefore: record.command?.bootId,
    versionBefore: record.before?.version,
    leftAt: typeof record.notes.leftAt === "string" ? new Date(record.notes.leftAt) : undefined,
    returnedAt: record.returnedAt === undefined ? undefined : new Date(record.returnedAt),
  };
  return {
    operation: run.record.operation,
    phase,
    survey: false,
    subjects: work.wholeCluster ? [] : [{ name, role, target, ...(phase === "pre" ? {} : since) }],
    excused: phase === "pre" && (work.excused || record.resumes !== undefined) ? [name] : [],
    policy: run.settings,
    now: run.cluster.kube.now(),
  };
}

/** The question for the gates about all the work at once, before any of it has begun. */
export function surveyTurn(work: Work[], settings: Settings, now: Date): Turn {
  const nodes = work.filter(({ wholeCluster }) => !wholeCluster);
  return {
    operation: settings.operation,
    phase: "pre",
    survey: true,
    subjects: nodes.map(({ node, role, target }) => ({ name: node, role, target })),
    excused: nodes.filter(({ excused }) => excused).map(({ node }) => node),
    policy: settings,
    now,
  };
}
