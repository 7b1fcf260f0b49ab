// The record as kept in the cluster: one ConfigMap for each run, and one for each node in it.
import { createHash } from "node:crypto";
import { isDeepStrictEqual } from "node:util";
import { z } from "zod";
import type { Kube, KubeReader } from "../../cluster/kube/client";
import { configMaps, type ItemOf } from "../../cluster/kube/kinds";
import { groupBy } from "../../cluster/util/collections";
import { hasStatus } from "../../cluster/util/errors";
import { rule, type Rule } from "../../gates/framework/permissions";
import { changedConfig } from "./config-changes";
import {
  FORMAT,
  isFromNewerRelease,
  isSuccess,
  latestByNode,
  nodeRecord,
  type NodeRecord,
  runRecord,
  type RunRecord,
  summarise,
} from "./schema";

/** The journal and the Lease are in one fixed place, so that every stack finds them. */
export const HOME_NAMESPACE = "kube-system";
export const MANAGED_BY = { "app.kubernetes.io/managed-by": "paceline" };

export const RUNS_KEPT = 20;
const RUNS_KEPT_IN_FULL = 3;

const LABEL = "paceline.dev/journal";
const entries = { ...configMaps, namespace: HOME_NAMESPACE, labelSelector: LABEL };

/** Oldest first. `cluster` is the ID to give a run whose own entry is lost. */
export async function readJournal(kube: KubeReader, cluster = ""): Promise<RunRecord[]> {
  const found = groupBy((await kube.list(entries)) ?? [], (entry) => entry.metadata.labels[LABEL]);
  const nodes = (found.get("node") ?? []).map((entry) => decode(entry, nodeRecord));
  nodes.sort((a, b) => a.startedAt.localeCompare(b.startedAt));
  const nodesByRun = groupBy(nodes, (record) => String(record.run));
  const runs = (found.get("run") ?? []).map((entry) => decode(entry, runRecord));
  const lost = [...nodesByRun.values()].filter(([first]) => !runs.some(({ number }) => number === first?.run));
  return [...runs, ...lost.flatMap((attempts) => rebuiltFrom(attempts, cluster) ?? [])]
    .sort((a, b) => a.number - b.number)
    .map((run) => ({ ...run, nodes: nodesByRun.get(String(run.number)) ?? [] }));
}

/** As much of a run as its attempts tell. */
function rebuiltFrom(attempts: NodeRecord[], cluster: string): RunRecord | undefined {
  const [first, last] = [attempts[0], attempts.at(-1)];
  if (!first || !last) return undefined;
  const { run: number, operation, request, startedAt } = first;
  const status = last.status === "accepted with exception" ? "succeeded" : last.status;
  const unknown = {
    stack: "",
    startedAtLocal: startedAt,
    digest: "",
    gatesOff: {},
    repairs: [],
    commands: [],
    remaining: [],
  };
  return {
    format: FORMAT,
    number,
    cluster,
    operation,
    request,
    status,
    startedAt,
    ...unknown,
    summary: summarise(attempts),
    nodes: attempts,
  };
}

export function isRebuilt({ digest }: RunRecord): boolean {
  return digest === "";
}

function decode<Record>(entry: ItemOf<typeof configMaps>, schema: z.ZodType<Record>): Record {
  const name = `ConfigMap ${HOME_NAMESPACE}/${entry.metadata.name}`;
  let content: unknown;
  try {
    content = JSON.parse(entry.data["record.json"] ?? "");
    return schema.parse(content);
  } catch {
    if (isFromNewerRelease(content)) throw new Error(`${name} was written by a newer Paceline. Use that release.`);
    throw new Error(`${name} is not a valid journal entry. Restore it, or save a copy and delete it.`);
  }
}

function entryName(run: number, node?: string): string {
  if (node === undefined) return `paceline-run-${run}`;
  const fits = /^[a-z0-9]([a-z0-9.-]{0,200}[a-z0-9])?$/.test(node);
  return `paceline-run-${run}-${fits ? node : createHash("sha256").update(node).digest("hex").slice(0, 16)}`;
}

function entryNames(runs: RunRecord[]): string[] {
  return runs.flatMap(({ number, nodes }) => [...nodes.map(({ node }) => entryName(number, node)), entryName(number)]);
}

export function writeRun(kube: Kube, run: RunRecord): Promise<void> {
  return write(kube, entryName(run.number), "run", { ...run, nodes: [] });
}

export function writeNode(kube: Kube, record: NodeRecord): Promise<void> {
  return write(kube, entryName(record.run, record.node), "node", record);
}

/** For an entry that should not exist yet. It does if an earlier try arrived after all. */
export function createNode(kube: Kube, record: NodeRecord): Promise<void> {
  return create(kube, entryName(record.run, record.node), "node", record).catch((error: unknown) => {
    if (!hasStatus(error, 409)) throw error;
    return writeNode(kube, record);
  });
}

/** The runs of `history` that the journal does not have in full. */
export function lackedBy(journal: RunRecord[], history: RunRecord[]): RunRecord[] {
  const asStored = (run?: RunRecord): unknown => run && JSON.parse(JSON.stringify(run));
  return history.filter(
    (run) => !isDeepStrictEqual(asStored(run), asStored(journal.find(({ number }) => number === run.number))),
  );
}

/** Makes the journal say what `history` does. Latest first, so that a run which has moved to a later number is never without an entry. */
export async function restoreJournal(kube: Kube, journal: RunRecord[], history: RunRecord[]): Promise<void> {
  for (const run of lackedBy(journal, history).toReversed()) {
    const displaced = journal.find(({ number }) => number === run.number)?.nodes ?? [];
    // Before the run's own entry, so that no run is ever read with another's attempts.
    for (const { node, startedAt } of displaced) {
      if (run.nodes.some((other) => other.node === node && other.startedAt === startedAt)) continue;
      await kube.delete(entries, { name: entryName(run.number, node) });
    }
    await writeRun(kube, run);
    for (const node of run.nodes) await writeNode(kube, node);
  }
  const vacated = journal.filter(({ number }) => !history.some((run) => run.number === number));
  for (const name of entryNames(vacated)) await kube.delete(entries, { name });
}

async function write(kube: Kube, name: string, type: string, record: RunRecord | NodeRecord): Promise<void> {
  await kube.patch(entries, { name, namespace: HOME_NAMESPACE }, { data: dataOf(record) }).catch((error: unknown) => {
    if (!hasStatus(error, 404)) throw error;
    return create(kube, name, type, record);
  });
}

async function create(kube: Kube, name: string, type: string, record: RunRecord | NodeRecord): Promise<void> {
  const metadata = { name, namespace: HOME_NAMESPACE, labels: { ...MANAGED_BY, [LABEL]: type } };
  await kube.create(entries, { metadata, data: dataOf(record) });
}

const dataOf = (record: RunRecord | NodeRecord): object => ({ "record.json": JSON.stringify(record) });

/** What is worth keeping: recent runs and their failures, and for each node whatever a later resume, rollback or request turns on. */
export function trimmed(runs: RunRecord[]): RunRecord[] {
  const kept = new Set(runs.slice(-RUNS_KEPT_IN_FULL).flatMap((run) => run.nodes));
  for (const record of runs.slice(-RUNS_KEPT).flatMap((run) => run.nodes)) if (record.failure) kept.add(record);
  const keep = (counts?: (record: NodeRecord) => boolean): void => {
    for (const record of latestByNode(runs, counts).values()) kept.add(record);
  };
  keep();
  for (const operation of new Set(runs.map((run) => run.operation))) {
    keep((record) => record.operation === operation && isSuccess(record));
    keep((record) => record.operation === operation && record.changed && !!record.command);
    keep((record) => record.operation === operation && changedConfig(record));
  }
  return runs
    .map((run) => ({ ...run, nodes: run.nodes.filter((record) => kept.has(record)) }))
    .filter((run, index) => run.nodes.length > 0 || index >= runs.length - RUNS_KEPT);
}

export async function trimJournal(kube: Kube, runs: RunRecord[]): Promise<void> {
  const kept = new Set(entryNames(trimmed(runs)));
  for (const name of entryNames(runs)) if (!kept.has(name)) await kube.delete(entries, { name });
}

/** The entries' names are not known beforehand, and `create` cannot be tied to a name. */
export const journalPermissions = {
  permissions: (): Rule[] => [rule("list create patch delete", "", "configmaps", { namespace: HOME_NAMESPACE })],
};
