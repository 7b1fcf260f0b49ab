// The record as kept in the cluster: one ConfigMap for each run, and one for each node in it.
import { createHash } from "node:crypto";
import { z } from "zod";
import type { Kube, KubeReader } from "../cluster/kube/client";
import { configMaps, type ItemOf } from "../cluster/kube/kinds";
import { hasStatus } from "../cluster/kube/transport";
import { groupBy } from "../cluster/values";
import {
  changedBy,
  FORMAT,
  isSuccess,
  latestByNode,
  type NodeRecord,
  nodeRecord,
  type RunRecord,
  runRecord,
} from "./record";

/** The journal and the Lease are in one fixed place, so that every stack finds them. */
export const HOME_NAMESPACE = "kube-system";
export const MANAGED_BY = { "app.kubernetes.io/managed-by": "paceline" };

const RUNS_KEPT = 20;
const RUNS_KEPT_IN_FULL = 3;

const LABEL = "paceline.dev/journal";
const entries = { ...configMaps, namespace: HOME_NAMESPACE, labelSelector: LABEL };

/** Oldest first. */
export async function readJournal(kube: KubeReader): Promise<RunRecord[]> {
  const found = groupBy((await kube.list(entries)) ?? [], (entry) => entry.metadata.labels[LABEL]);
  const nodes = (found.get("node") ?? []).map((entry) => decode(entry, nodeRecord));
  nodes.sort((a, b) => a.startedAt.localeCompare(b.startedAt));
  const nodesByRun = groupBy(nodes, (record) => String(record.run));
  const runs = (found.get("run") ?? []).map((entry) => decode(entry, runRecord));
  return runs
    .sort((a, b) => a.number - b.number)
    .map((run) => ({ ...run, nodes: nodesByRun.get(String(run.number)) ?? [] }));
}

function decode<Record>(entry: ItemOf<typeof configMaps>, schema: z.ZodType<Record>): Record {
  const name = `ConfigMap ${HOME_NAMESPACE}/${entry.metadata.name}`;
  let content: unknown;
  try {
    content = JSON.parse(entry.data["record.json"] ?? "");
    return schema.parse(content);
  } catch {
    const isNewer = z.object({ format: z.number().gt(FORMAT) }).safeParse(content).success;
    if (isNewer) throw new Error(`${name} was written by a newer Paceline. Use that release.`);
    throw new Error(`${name} is not a valid journal entry. Restore it, or save a copy and delete it.`);
  }
}

function entryName(run: number, node?: string): string {
  if (node === undefined) return `paceline-run-${run}`;
  const fits = /^[a-z0-9]([a-z0-9.-]{0,200}[a-z0-9])?$/.test(node);
  return `paceline-run-${run}-${fits ? node : createHash("sha256").update(node).digest("hex").slice(0, 16)}`;
}

export function writeRun(kube: Kube, run: RunRecord): Promise<void> {
  return write(kube, entryName(run.number), "run", { ...run, nodes: [] });
}

export function writeNode(kube: Kube, record: NodeRecord): Promise<void> {
  return write(kube, entryName(record.run, record.node), "node", record);
}

async function write(kube: Kube, name: string, type: string, record: RunRecord | NodeRecord): Promise<void> {
  const metadata = { name, namespace: HOME_NAMESPACE, labels: { ...MANAGED_BY, [LABEL]: type } };
  const data = { "record.json": JSON.stringify(record) };
  await kube.patch(entries, metadata, { data }).catch((error: unknown) => {
    if (!hasStatus(error, 404)) throw error;
    return kube.create(entries, { metadata, data });
  });
}

/** What is worth keeping: recent runs, and for each node whatever a later resume, rollback or request turns on. */
export function trimmed(runs: RunRecord[]): RunRecord[] {
  const kept = new Set(runs.slice(-RUNS_KEPT_IN_FULL).flatMap((run) => run.nodes));
  const keep = (counts?: (record: NodeRecord) => boolean): void => {
    for (const record of latestByNode(runs, counts).values()) kept.add(record);
  };
  keep();
  for (const operation of new Set(runs.map((run) => run.operation))) {
    keep((record) => record.operation === operation && isSuccess(record));
    for (const record of changedBy(operation, runs).values()) kept.add(record);
  }
  return runs
    .map((run) => ({ ...run, nodes: run.nodes.filter((record) => kept.has(record)) }))
    .filter((run, index) => run.nodes.length > 0 || index >= runs.length - RUNS_KEPT);
}

export async function trimJournal(kube: Kube, runs: RunRecord[]): Promise<void> {
  const names = (list: RunRecord[]): string[] =>
    list.flatMap(({ number, nodes }) => [...nodes.map(({ node }) => entryName(number, node)), entryName(number)]);
  const kept = new Set(names(trimmed(runs)));
  for (const name of names(runs)) if (!kept.has(name)) await kube.delete(entries, { name });
}
