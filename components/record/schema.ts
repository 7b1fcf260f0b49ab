// The record of runs, as kept in the journal and in the `runs` output. Times are by the cluster's clock.
import { z } from "zod";
import { workloadCount } from "../../gates/drain/workloads";
import { phase } from "../../gates/framework/gate";
import { isUpgrade, operationName, traitsOf } from "../../gates/framework/operations";
import { gateResult } from "../../gates/framework/verdicts";
import { rollbackEvidence } from "./evidence";
import { notes, storeEdit } from "./notes";

export const FORMAT = 1;

export const target = z.object({
  version: z.string(),
  image: z.string().optional(),
  schematic: z.string().optional(),
  extensions: z.array(z.string()).optional(),
});

const observation = z.object({
  version: z.string(),
  schematic: z.string().optional(),
  bootId: z.string(),
  /** A short digest of each node-local store. */
  fingerprints: z.record(z.string(), z.string()),
});
export type Observation = z.infer<typeof observation>;

/** The call that changes the node. Its result is recorded, but the postconditions decide the verdict. */
const command = z.object({
  call: z.enum(["install", "rollback", "reboot", "shutdown"]),
  /** The run that sent it, and the boot to which it was sent. */
  run: z.number(),
  bootId: z.string(),
  sentAt: z.string(),
  rebootMode: z.enum(["default", "powercycle"]),
  /** `unknown` from just before it is sent until its result comes. */
  outcome: z.enum(["succeeded", "failed", "refused", "unknown"]),
  /** The node is known to be as it was before the call. */
  withoutEffect: z.boolean().optional(),
  rebootsItself: z.boolean().optional(),
  method: z.string().optional(),
  exitCode: z.number().optional(),
  output: z.string().optional(),
});
export type NodeCommand = z.infer<typeof command>;

/** A change to a node-local store. It names lines and keys, and never a value. */
const migration = z.object({
  node: z.string(),
  store: z.string(),
  linesRemoved: z.number(),
  /** The first few of them. */
  edits: z.array(storeEdit),
  /** On the node. */
  backup: z.string(),
});
export type MigrationRecord = z.infer<typeof migration>;

const nodeStatus = z.enum(["running", "succeeded", "accepted with exception", "failed", "interrupted", "paused"]);

/** One run's attempt on one node. */
export const nodeRecord = z.object({
  format: z.literal(FORMAT),
  run: z.number(),
  node: z.string(),
  role: z.enum(["controlplane", "worker"]),
  operation: operationName,
  request: z.string().optional(),
  status: nodeStatus,
  startedAt: z.string(),
  finishedAt: z.string().optional(),
  /** The run whose unfinished attempt this one took over. */
  resumes: z.number().optional(),
  /** From just before the node is first disturbed until it is finished or put back. The next run resumes it. */
  unfinished: z.boolean(),
  /** Whether the node's image, boot or membership may be other than it was. */
  changed: z.boolean(),
  target: target.optional(),
  /** What a rollback would restore. */
  rollbackPlan: target.optional(),
  before: observation.optional(),
  after: observation.optional(),
  returnedAt: z.string().optional(),
  steps: z.array(z.object({ name: z.string(), startedAt: z.string(), finishedAt: z.string().optional() })),
  gates: z.partialRecord(phase, z.array(gateResult)),
  command: command.optional(),
  exception: z.object({ store: z.string(), signature: z.string(), reason: z.string() }).optional(),
  migrations: z.array(migration),
  postconditions: z.array(z.object({ name: z.string(), held: z.boolean(), detail: z.string().optional() })),
  /** On a rollback: what it proves about the version. */
  evidence: rollbackEvidence.optional(),
  failure: z.object({ step: z.string(), reason: z.string(), state: z.string() }).optional(),
  /** The file that was written when it failed, from the project's folder. */
  timeline: z.string().optional(),
  /** Ready counts from before the drain. Dropped once they are met again. */
  workloads: z.array(workloadCount).optional(),
  notes,
});
export type NodeRecord = z.infer<typeof nodeRecord>;

export const shellResult = z.object({ name: z.string(), exitCode: z.number(), output: z.string() });
export type ShellResult = z.infer<typeof shellResult>;

export const approval = z.object({
  digest: z.string(),
  items: z.array(z.string()),
  /** A digest of the safeguards and commands. The first release approved runs without it. */
  safeguards: z.string().optional(),
});

export const convergeNote = z.object({
  path: z.array(z.string()),
  hop: z.string(),
  /** How many of the path are expected to make a run. The closing config hop seldom has work. */
  hops: z.number().optional(),
});

export function placeInPath({ path, hop, hops = path.length }: z.infer<typeof convergeNote>): {
  number: number;
  of: number;
} {
  const number = path.indexOf(hop) + 1;
  return { number, of: Math.max(number, hops) };
}

export const runRecord = z.object({
  format: z.literal(FORMAT),
  number: z.number(),
  /** As `project/stack`. */
  stack: z.string(),
  cluster: z.string(),
  operation: operationName,
  request: z.string().optional(),
  status: z.enum(["running", "succeeded", "failed", "paused", "interrupted"]),
  startedAt: z.string(),
  /** The same moment by the operator's clock, which is the one that `pulumi stack history` shows. */
  startedAtLocal: z.string(),
  finishedAt: z.string().optional(),
  digest: z.string(),
  /** The approval that it ran under, and short digests of each piece of work that this covers. */
  approval: approval.optional(),
  /** Of a run that is one hop of a converge: the whole path, and this hop. */
  converge: convergeNote.optional(),
  /** The keys that PACELINE_ONCE set for it, with those values that are never secret. */
  once: z.record(z.string(), z.string()).optional(),
  /** Each gate that was off, with the operator's reason. */
  gatesOff: z.record(z.string(), z.string()),
  snapshot: z.object({ path: z.string(), sha256: z.string(), bytes: z.number() }).optional(),
  /** Repairs made before the first node, to state that was broken already. */
  repairs: z.array(migration),
  /** The operator's own commands. */
  commands: z.array(shellResult.omit({ output: true })),
  /** Why it failed or paused. */
  reason: z.string().optional(),
  /** The nodes that it set out to taint, written before the first of them was. */
  tainted: z.array(z.string()).optional(),
  /** Nodes that still have work due. */
  remaining: z.array(z.string()),
  /** A line for each node, which stays when its full record is dropped. */
  summary: z.array(
    z.object({ node: z.string(), status: nodeStatus, from: z.string().optional(), to: z.string().optional() }),
  ),
  nodes: z.array(nodeRecord),
});
export type RunRecord = z.infer<typeof runRecord>;

export function isSuccess(record: NodeRecord): boolean {
  return record.status === "succeeded" || record.status === "accepted with exception";
}

export function summarise(nodes: NodeRecord[]): RunRecord["summary"] {
  return nodes.map(({ node, status, before, after }) => ({ node, status, from: before?.version, to: after?.version }));
}

/** Each node's latest record among those that `counts` accepts, oldest first. */
export function latestByNode(
  runs: RunRecord[],
  counts: (record: NodeRecord) => boolean = () => true,
): Map<string, NodeRecord> {
  const latest = new Map<string, NodeRecord>();
  for (const record of runs.flatMap((run) => run.nodes).filter(counts)) {
    latest.delete(record.node);
    latest.set(record.node, record);
  }
  return latest;
}

export function unfinishedAttempts(runs: RunRecord[]): Map<string, NodeRecord> {
  return new Map([...latestByNode(runs)].filter(([, record]) => record.unfinished));
}

/** The history as it will be once these nodes, or all, have been finished. */
export function asIfFinished(runs: RunRecord[], nodes?: string[]): RunRecord[] {
  const finish = (record: NodeRecord): NodeRecord =>
    record.unfinished && (nodes?.includes(record.node) ?? true)
      ? { ...record, unfinished: false, status: "succeeded" }
      : record;
  return runs.map((run) => ({ ...run, nodes: run.nodes.map(finish) }));
}

/** For each node, the latest upgrade that got as far as a command. */
export function lastUpgrades(runs: RunRecord[]): Map<string, NodeRecord> {
  return latestByNode(runs, (record) => isUpgrade(record) && record.changed && !!record.command);
}

export function undoesUpgrade(record: NodeRecord): boolean {
  return traitsOf(record).isRollback && !record.notes.config?.alone;
}

/** For each node, the latest rollback of an image that got as far as a command. */
export function lastRollbacks(runs: RunRecord[]): Map<string, NodeRecord> {
  return latestByNode(runs, (record) => undoesUpgrade(record) && record.changed && !!record.command);
}

/** When each of these nodes was last finished. A plan holds only for as long as this stays the same. */
export function workDone(runs: RunRecord[], nodes: string[]): string[] {
  const latest = latestByNode(runs, isSuccess);
  return nodes.map((node) => latest.get(node)?.startedAt ?? "");
}

/** A newer release may have a later format, or an operation that this one lacks. */
export function isFromNewerRelease(record: unknown): boolean {
  const { format = 0, operation } =
    z.object({ format: z.number(), operation: z.string().optional() }).safeParse(record).data ?? {};
  return (
    format > FORMAT || (format === FORMAT && operation !== undefined && !operationName.safeParse(operation).success)
  );
}
