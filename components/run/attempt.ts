import { traitsOf } from "../../gates/framework/operations";
import { contextForAttempt } from "../framework/gate-context";
import type { Attempt, Run, Work } from "../framework/step";
import { createNode, writeNode } from "../record/journal";
import { FORMAT, type NodeRecord, unfinishedAttempts } from "../record/schema";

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
  let write = createNode;

  return {
    work,
    record,
    inheritsChange: record.changed,
    async save() {
      if (run.etcdReadOnly) return;
      await run.retry(() => write(kube, record));
      write = writeNode;
    },
    gateContext: (phase) => contextForAttempt(run, work, record, phase),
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
  const isOfImage = traitsOf(earlier).changesImage;
  const isSameWork =
    earlier.operation === run.record.operation && (isOfImage || earlier.request === run.record.request);
  return isSameWork
    ? { ...duties, target: work.target ?? earlier.target, before, rollbackPlan, command, exception, migrations }
    : duties;
}
