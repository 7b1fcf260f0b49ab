import { createHash } from "node:crypto";
import { posix } from "node:path";
import { groupBy } from "../../../cluster/util/collections";
import { describeError } from "../../../cluster/util/errors";
import { listSome } from "../../../cluster/util/text";
import { askEach, ClusterView } from "../../../gates/framework/cluster-view";
import type { NodeUnderChange, GateContext } from "../../../gates/framework/gate";
import { follow, showPath } from "../../../gates/stores/common/files";
import type { Edit } from "../../../gates/stores/common/store";
import { ownStores } from "../../../gates/stores/config";
import { inspectStores, probeRecords } from "../../../gates/stores/inspect";
import type { Database } from "../../../gates/stores/iscsi/database";
import { secretLines, withoutLines } from "../../../gates/stores/iscsi/record";
import { asidePath } from "../../../gates/stores/own";
import type { Run } from "../../framework/step";
import { runTask, type Task, uniqueSuffix } from "../helper-pods/pods";
import { CHANGED, CHECK_TOOLS, DATABASE_MOUNT, LOCK_MOUNT, PARENT_MOUNT, REMOVE_LINES, SET_ASIDE } from "./scripts";

const LOCK_FOLDER = "/run/lock/iscsi";
const RECORDS_FOR_EACH_POD = 500;
// On a node in service, an attach can rewrite a record between the probe and the edit.
const ROUNDS = 3;

export const PULL_TASK = { purpose: "pull", script: CHECK_TOOLS, hostPaths: { [LOCK_MOUNT]: LOCK_FOLDER } };

/** What was changed in one store. */
export interface Migrated {
  store: string;
  edits: Edit[];
  /** On the node. */
  backup: string;
}

interface Rewrite {
  path: string;
  bytes: Buffer;
  edits: Edit[];
}

/** Also shows, before anything is drained, that the namespace admits the pod and that the image has the tools. */
export async function pullRepairImage(run: Run, nodes: string[]): Promise<void> {
  const answers = await askEach(nodes, (node) => runTask(run, { ...PULL_TASK, node }));
  const failures = [...answers.values()].filter((answer) => answer instanceof Error);
  if (failures.length > 0) throw new Error(failures.map((failure) => failure.message).join("\n"));
}

/** Probes afresh and makes the changes that the dispositions allow. Empty, with no pod run, if there are none. */
export async function migrateStores(
  run: Run,
  subject: NodeUnderChange,
  context: GateContext,
  { onlyUrgent = false }: { onlyUrgent?: boolean } = {},
): Promise<Migrated[]> {
  const own = { ...context, subjects: [subject] };
  const records =
    context.policy.stores.iscsi.disposition === "migrate" ? await migrateRecords(run, subject, own, onlyUrgent) : [];
  const recreates =
    !onlyUrgent && ownStores(context.policy.stores).some(([, store]) => store.disposition === "recreate");
  return [...records, ...(recreates ? await setAside(run, subject.name, own) : [])];
}

async function migrateRecords(
  run: Run,
  subject: NodeUnderChange,
  context: GateContext,
  onlyUrgent: boolean,
): Promise<Migrated[]> {
  const done: Migrated[] = [];
  for (let round = 0; ; round++) {
    const { databases, edits } = await run.retry(() => probeRecords(new ClusterView(run.cluster), context, subject));
    // While the node is in service, its release would only write the other lines again.
    const due = groupBy(edits, (edit) => (edit.urgent || !onlyUrgent ? edit.file : undefined));
    if (due.size === 0) return done;
    if (round === ROUNDS) {
      const files = listSome([...due.keys()].map(showPath));
      throw new Error(
        `${files} on ${subject.name} still cannot be read after ${ROUNDS} migrations. Stop what rewrites it.`,
      );
    }
    for (const database of databases) done.push(...(await migrateDatabase(run, subject.name, database, due)));
  }
}

async function migrateDatabase(
  run: Run,
  node: string,
  database: Database,
  due: Map<string, Edit[]>,
): Promise<Migrated[]> {
  const rewrites = database.records.flatMap(({ path, bytes }) =>
    due.has(path) ? [{ path, bytes, edits: due.get(path)! }] : [],
  );
  const stamp = run.cluster.kube
    .now()
    .toISOString()
    .replace(/[-:]|\.\d+/g, "");
  const folder = `paceline-backup/${stamp}-${uniqueSuffix()}`;
  const backup = posix.join(database.root, folder);
  const edits: Edit[] = [];

  for (let at = 0; at < rewrites.length; at += RECORDS_FOR_EACH_POD) {
    const batch = rewrites.slice(at, at + RECORDS_FOR_EACH_POD);
    await run.confirmLock();
    run.status(`migrating iSCSI records on ${node}, with a backup in ${backup}`);
    await runTask(run, removalTask(node, database.root, folder, batch), [0, CHANGED]).catch((error) => {
      throw new Error(`${describeError(error)}\nAny record that it changed has its original under ${backup}.`, {
        cause: error,
      });
    });
    for (const rewrite of batch) {
      const copy = posix.join(backup, posix.relative(database.root, rewrite.path));
      if (!(await wasRewritten(run, node, rewrite, copy))) continue;
      edits.push(...rewrite.edits.map((edit) => ({ ...edit, file: showPath(edit.file) })));
    }
  }
  return edits.length > 0 ? [{ store: "iscsi", edits, backup }] : [];
}

function removalTask(node: string, root: string, backup: string, rewrites: Rewrite[]): Task {
  const records = rewrites.flatMap(({ path, bytes, edits }) => {
    const secret = secretLines(bytes);
    const digest = createHash("sha256").update(withoutLines(bytes, secret)).digest("hex");
    return [posix.relative(root, path), digest, secret.join(" "), edits.map((edit) => edit.line).join(" ")];
  });
  const hostPaths = { [DATABASE_MOUNT]: root, [LOCK_MOUNT]: LOCK_FOLDER };
  return { purpose: "migrate", node, script: REMOVE_LINES, args: [backup, ...records], hostPaths };
}

/** Reads back through the node's own API. A record that the pod refused has no backup. */
async function wasRewritten(run: Run, node: string, { path, edits }: Rewrite, copy: string): Promise<boolean> {
  const machine = run.cluster.machine(node);
  const [before, after] = await run.retry(() => Promise.all([machine.readFile(copy), machine.readFile(path)]));
  if (!before) return false;
  const expected = withoutLines(
    before,
    edits.map((edit) => edit.line),
  );
  // A detach may have removed it since.
  if (!after || after.equals(expected)) return true;
  throw new Error(
    `${showPath(path)} on ${node} does not read back as the migration wrote it; an attach may have rewritten it. ` +
      `The original is at ${showPath(copy)}. Check the record, then run again.`,
  );
}

async function setAside(run: Run, node: string, context: GateContext): Promise<Migrated[]> {
  const done: Migrated[] = [];
  for (const { store, migration, fingerprint } of await inspectStores(new ClusterView(run.cluster), context)) {
    const isDisposable = context.policy.stores[store]?.disposition === "recreate";
    if (isDisposable && fingerprint === "unreadable")
      throw new Error(`could not read the ${store} store on ${node}. Run again.`);
    const path = migration?.setAside;
    if (!path) continue;
    const backup = asidePath(path);
    const args = [posix.basename(path), posix.basename(backup)];
    await run.confirmLock();
    await runTask(run, {
      purpose: "recreate",
      node,
      script: SET_ASIDE,
      args,
      hostPaths: { [PARENT_MOUNT]: posix.dirname(path) },
    });
    const moved = await run.retry(() => follow(run.cluster.machine(node), backup));
    if (!moved) throw new Error(`${path} on ${node} was not moved to ${backup}, though its pod reported no error.`);
    done.push({ store, edits: [], backup });
  }
  return done;
}
