import { isReady, nameOf, nodes } from "../../../cluster/kube/kinds";
import { formatDuration, listSome } from "../../../cluster/values";
import { type Backup, backups, type Restore, restores } from "../../../cluster/velero";
import { type Finding, type Gate, holdUp, type Turn } from "../../gate";
import { type Holdings, judgeHoldings, readHoldings, startOf } from "./holdings";
import { type Options, options } from "./options";

const RUNNING = /^(Queued|ReadyToStart|InProgress|WaitingForPluginOperations|Finalizing)/;
/** Velero gives up on an operation after four hours, so one that has run this long has no Velero behind it. */
const ABANDONED_MS = 24 * 3_600_000;

type Facts = { backups: Backup[]; restores: Restore[]; holdings?: Holdings; isEveryNodeUp?: boolean } | "not installed";

export const backupsGate: Gate<Facts, Options> = {
  name: "backups",
  phases: ["pre"],
  guardsDrain: true,
  options,

  async read(look, turn, settings) {
    // Neither stops a pod or puts a volume at risk.
    if (turn.operation === "add" || turn.operation === "defrag") return undefined;
    const wantsBackup = turn.operation === "rebuild" || settings.maxAge != null || settings.namespaces.length > 0;
    const found = await look.listIfServed(backups);
    if (!found) return wantsBackup || settings.drill ? "not installed" : undefined;
    const holdings = wantsBackup && !turn.isDraining ? await readHoldings(look) : undefined;
    const isEveryNodeUp = turn.isDraining && (await look.list(nodes)).every(isReady);
    return { backups: found, restores: await look.list(restores), holdings, isEveryNodeUp };
  },

  judge(velero, turn, settings) {
    if (velero === "not installed") {
      const fix = "Install Velero and take a backup or, if you back up another way, say so in gates.backups.off.";
      return [{ verdict: "block", found: "a backup is required, and the cluster does not run Velero", fix }];
    }
    const findings = [
      ...judgeRunning("backup", velero.backups, turn),
      ...judgeRunning("restore", velero.restores, turn),
      ...(velero.holdings ? judgeHoldings(velero.backups, velero.holdings, turn, settings) : []),
      ...(settings.drill && !turn.isDraining ? judgeDrill(velero.restores, turn, settings.drill) : []),
    ];
    if (turn.excused.length === 0 || turn.operation === "rebuild" || velero.isEveryNodeUp) return findings;
    // Backups hang or fail while a node is away, and holding that node back would not make one.
    const reason = `; not waiting, since ${listSome(turn.excused)} must be seen to first`;
    return findings.map((finding) => ({ ...finding, verdict: "warn", found: finding.found + reason }));
  },
};

/** A drain that evicts Velero, or a pod whose volume it is reading, fails the job. */
function judgeRunning(what: string, jobs: (Backup | Restore)[], turn: Turn): Finding[] {
  return jobs
    .filter(({ status }) => RUNNING.test(status.phase))
    .map((job) => {
      const found = `Velero ${what} ${nameOf(job)} is ${job.status.phase}`;
      const isAbandoned = beginning(job) > 0 && turn.now.getTime() - beginning(job) > ABANDONED_MS;
      return isAbandoned ? { verdict: "warn", found: `${found} after more than a day` } : { verdict: "wait", found };
    });
}

/** One that is queued, or failed validation, has no start. */
function beginning(job: Backup | Restore): number {
  return startOf(job) || Date.parse(job.metadata.creationTimestamp ?? "") || 0;
}

/** The latest finished drill decides: an older success does not answer a newer failure. */
function judgeDrill(all: Restore[], turn: Turn, { label, maxAge }: NonNullable<Options["drill"]>): Finding[] {
  const [key = "", value] = label.split("=");
  const [latest] = all
    .filter(({ metadata: { labels } }) => Object.hasOwn(labels, key) && (value ?? labels[key]) === labels[key])
    .filter(({ status }) => status.phase !== "New" && !RUNNING.test(status.phase))
    .sort((a, b) => beginning(b) - beginning(a));
  const flaw = latest && drillFlaw(latest, turn.now.getTime() - startOf(latest), maxAge);
  if (latest && !flaw) return [];
  const found = latest
    ? `the latest restore drill, ${nameOf(latest)}, ${flaw}`
    : `no finished Velero restore has the label ${label}`;
  const fix = `Restore a backup into a scratch namespace, with --namespace-mappings and the label ${label}.`;
  return [{ verdict: holdUp(turn), found, fix }];
}

function drillFlaw({ spec, status }: Restore, age: number, maxAge: number): string | undefined {
  if (status.phase !== "Completed") return `is ${status.phase}`;
  if (status.errors + status.restoreItemOperationsFailed > 0) return "had errors";
  if (!status.progress?.itemsRestored) return "restored nothing";
  const isElsewhere = Object.entries(spec.namespaceMapping ?? {}).some(([from, to]) => from !== to);
  if (!isElsewhere) return "restored in place, where Velero skips whatever exists";
  return age > maxAge ? `began ${formatDuration(age)} ago` : undefined;
}
