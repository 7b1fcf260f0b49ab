// What Rook's objects and Ceph's own status say about one Ceph cluster.
import parseDuration from "parse-duration";
import type { CephStatus } from "../../../cluster/ceph";
import { redact } from "../../../cluster/privacy";
import type { CephCluster, Pool } from "../../../cluster/rook";
import { formatDuration, listSome } from "../../../cluster/values";
import { destroysData } from "../../core/turn";
import { type Finding, holdUp, type Turn } from "../../gate";
import { type Daemon, nameOfDaemon, shortfall } from "./daemons";
import { FULL_OR_DAMAGED, NOT_RECOVERED, type Options } from "./options";

/** Ceph takes 20 s of missed heartbeats to notice a daemon's death, and a little longer to report what follows. */
const NOTICE_MS = 60_000;
const CLEAN = /^active(\+(clean|deep|scrubbing|snaptrim|snaptrim_wait))+$/;
/** What one absent node causes while all data stays available. Rook's own `noout` raises OSD_FLAGS. */
const FROM_ABSENCE =
  /^(OSD_(\w+_)?DOWN|MON_DOWN|PG_DEGRADED|OSD_FLAGS|TOO_FEW_OSDS|FS_DEGRADED|MDS_INSUFFICIENT_STANDBY)$/;
/** Keys of an old type stay until the kernel is newer, and the roll may be what brings that. */
const OLD_KEYS = /^AUTH_INSECURE_/;

export interface Site {
  /** Such as `Ceph in rook-ceph`. */
  title: string;
  cluster: CephCluster;
  daemons: Daemon[];
  /** The failure domain with whose drain Rook is still busy. */
  draining?: string;
  /** Read only for `replace`. */
  pools: { owner: string; pool: Pool }[];
}

interface Health {
  status: string;
  checks: { code: string; severity: string; message: string; muted: boolean }[];
}

/** The daemons whose trouble this run is there to end. After a node's return, all of them must be well again. */
function excusedDaemons({ daemons }: Site, turn: Turn): Daemon[] {
  const own = turn.operation === "replace" ? turn.subjects.map(({ name }) => name) : turn.excused;
  if (turn.phase !== "pre" && turn.operation !== "replace") return [];
  return daemons.filter(({ node }) => own.includes(node ?? ""));
}

export function absentDaemons(site: Site, turn: Turn): Daemon[] {
  return excusedDaemons(site, turn).filter(({ up }) => !up);
}

/** For `replace`: why Ceph cannot heal with the OSDs that are left. */
export function whyNoHealing(site: Site, turn: Turn): string | undefined {
  const lost = new Set(excusedDaemons(site, turn));
  if (turn.operation !== "replace") return undefined;
  return shortfall(
    site.pools,
    site.daemons.filter((daemon) => daemon.type === "osd" && !lost.has(daemon)),
  );
}

/** Whether Ceph may stay degraded, as long as the absent daemons are the only ones down. */
function mayStayDegraded(site: Site, turn: Turn): boolean {
  if (turn.phase !== "pre") return whyNoHealing(site, turn) !== undefined;
  return absentDaemons(site, turn).length > 0;
}

export function judgeReport(site: Site, turn: Turn, options: Options): Finding[] {
  const { title, cluster } = site;
  const report = cluster.status?.ceph;
  const checker = cluster.spec.healthCheck?.daemonHealth?.status;
  if (checker?.disabled) {
    const fix = "Remove spec.healthCheck.daemonHealth.status.disabled from the CephCluster.";
    return [
      { verdict: "block", found: `${title}: Rook's status check is turned off, so its report is never renewed`, fix },
    ];
  }
  const checked = Date.parse(report?.lastChecked ?? "");
  const fix = "Check that the Rook operator is running, and read its log.";
  if (!report || Number.isNaN(checked)) {
    return [{ verdict: holdUp(turn), found: `${title}: Rook has not reported its health`, fix }];
  }
  const age = turn.now.getTime() - checked;
  if (age > Math.max(options.staleAfter, 3 * (parseDuration(checker?.interval ?? "") ?? 0))) {
    const found = `${title}: Rook's last report (${report.health}) is ${formatDuration(age)} old`;
    // The operator may have left with the excused node.
    return [{ verdict: turn.excused.length > 0 ? "wait" : holdUp(turn), found, fix }];
  }

  const isMuted = report.health === "HEALTH_OK";
  const checks = Object.entries(report.details).map(([code, detail]) => ({ code, ...detail, muted: isMuted }));
  return [
    ...judgeTiming(site, checked, turn),
    ...judgeHealth(site, { status: report.health, checks }, turn, options),
    ...judgeDrainState(site, turn),
  ];
}

/** A report vouches only for what happened before it. `lastChecked` is rounded down, so equal is not later. */
function judgeTiming(site: Site, checked: number, turn: Turn): Finding[] {
  const absent = new Set(absentDaemons(site, turn));
  // What a destroyed OSD held can be judged only once Ceph has missed it.
  const isPending = destroysData(turn) && !site.cluster.status?.ceph?.details.OSD_DOWN;
  const daemons = site.daemons.filter((daemon) => !absent.has(daemon) || (isPending && daemon.type === "osd"));
  const returned = turn.subjects.filter(({ returnedAt }) => returnedAt && checked <= returnedAt.getTime());
  const unseen = daemons.filter((daemon) => !isSeen(daemon, checked));
  const events = [
    ...returned.map(({ name }) => `${name} came back`),
    ...unseen.map((daemon) => `${nameOfDaemon(daemon)} ${daemon.up ? "started" : "stopped"}`),
  ];
  if (events.length > 0) {
    return [{ verdict: "wait", found: `${site.title}: Rook's last report does not yet show that ${listSome(events)}` }];
  }
  // Ceph reports a daemon that it still needs. One that it has marked out and healed around is only untidy.
  const down = daemons.filter(({ up }) => !up).map(nameOfDaemon);
  return down.length > 0 ? [{ verdict: "warn", found: `${site.title}: no running pod for ${listSome(down)}` }] : [];
}

function judgeHealth(site: Site, health: Health, turn: Turn, options: Options): Finding[] {
  if (health.status !== "HEALTH_OK" && health.checks.length === 0) {
    const found = `${site.title} is ${health.status || "of unknown health"}, with no check named`;
    return [{ verdict: holdUp(turn), found, fix: "Run `ceph health detail`." }];
  }
  const isExcused = excuser(site, health, turn);
  const isRecovering = excusedDaemons(site, turn).length > 0;
  const tolerable = health.checks.filter((check) => needsTolerating(site, check) && !isExcused(check.code));
  const tolerated = new Set([...options.tolerate, ...tolerable.map(({ code }) => code)]);
  const tolerateAll = `pulumi config set --path paceline:gates.ceph.tolerate ${[...tolerated].join(",")}`;
  return health.checks.flatMap(({ code, severity, message, muted }): Finding[] => {
    const found = `${site.title}: ${code}${muted ? " (muted)" : ""}: ${redact(message)}`;
    const hold = (fix: string, verdict = holdUp(turn)): Finding[] => [{ verdict, found, fix }];
    if (code === "error") return hold("Rook cannot reach Ceph. Check the monitors, and read the operator's log.");
    if (FULL_OR_DAMAGED.test(code) || severity !== "HEALTH_WARN")
      return hold("Repair this first: see `ceph health detail`.");
    if (code === "POOL_NO_REDUNDANCY" && destroysData(turn)) return hold("Give that pool a second copy, or delete it.");
    if (options.tolerate.includes(code) || isMutedInSpec(site, code)) return [];
    if (OLD_KEYS.test(code)) return turn.phase === "pre" ? [{ verdict: "warn", found }] : [];
    if (isExcused(code)) return turn.phase === "pre" ? [] : [{ verdict: "warn", found }];
    if (turn.operation === "replace" && turn.phase === "post" && FROM_ABSENCE.test(code)) {
      return hold("Ceph heals once the lost OSDs are out, after up to 30 minutes. `ceph osd out ID` starts it now.");
    }
    // A resumed run starts while Ceph is catching up. A run that destroys copies must not, if data is unavailable.
    const clears = FROM_ABSENCE.test(code) || (code === "PG_AVAILABILITY" && !destroysData(turn));
    const verdict = isRecovering && clears ? "wait" : holdUp(turn);
    if (NOT_RECOVERED.test(code))
      return hold("Let Ceph recover, or find the cause with `ceph health detail`.", verdict);
    return hold(`Clear it or, if these are harmless here: ${tolerateAll}`, verdict);
  });
}

/** Whether it holds a roll unless `tolerate` names it, and may be named there. */
function needsTolerating(site: Site, { code, severity }: Health["checks"][number]): boolean {
  const isOwnCase = [FULL_OR_DAMAGED, NOT_RECOVERED, OLD_KEYS].some((codes) => codes.test(code));
  return severity === "HEALTH_WARN" && !isOwnCase && !isMutedInSpec(site, code);
}

/** What the CephCluster declares is a lasting choice, which `ceph health mute` at a prompt may not be. */
function isMutedInSpec({ cluster }: Site, code: string): boolean {
  return cluster.spec.healthCheck?.muteHealthWarning?.[code]?.policy === "mute" && !NOT_RECOVERED.test(code);
}

function excuser(site: Site, { checks }: Health, turn: Turn): (code: string) => boolean {
  const isAlone = missesOnly(
    absentDaemons(site, turn),
    (wanted) => checks.find(({ code }) => code === wanted)?.message,
  );
  const staysDegraded = mayStayDegraded(site, turn);
  // Rook moves a lost monitor only after ten minutes, and only if it has a node to spare.
  return (code) => isAlone && (code === "MON_DOWN" || (staysDegraded && FROM_ABSENCE.test(code)));
}

/** Whether Ceph counts no more daemons down than these. Its summaries begin `2 osds down` and `1/3 mons down`. */
function missesOnly(absent: Daemon[], summaryOf: (code: string) => string | undefined): boolean {
  return (["osd", "mon"] as const).every((type) => {
    const summary = summaryOf(`${type.toUpperCase()}_DOWN`);
    return summary === undefined || parseInt(summary) <= absent.filter((daemon) => daemon.type === type).length;
  });
}

/**
 * Whether the subjects are excused and their daemons are all down already, as after a drain. A reboot then takes
 * nothing more from Ceph, whose report may be stale or dire until they return. Only a second loss is a reason to
 * stop, and not even that for a rollback, which is the quickest way to get them back.
 */
export function hasNothingLeftToLose(site: Site, turn: Turn): boolean {
  if (turn.phase !== "pre" || destroysData(turn) || turn.excused.length === 0) return false;
  if (turn.subjects.some(({ name }) => !turn.excused.includes(name))) return false;
  const own = excusedDaemons(site, turn);
  if (own.some(({ up, unheard }) => up || unheard)) return false;
  const report = site.cluster.status?.ceph;
  const checked = Date.parse(report?.lastChecked ?? "");
  const isNewLoss = (daemon: Daemon): boolean => !daemon.up && !own.includes(daemon) && !isSeen(daemon, checked);
  const isAlone = !site.daemons.some(isNewLoss) && missesOnly(own, (code) => report?.details[code]?.message);
  return isAlone || turn.operation === "rollback";
}

function isSeen({ up, since }: Daemon, checked: number): boolean {
  return checked > since + (up ? 0 : NOTICE_MS);
}

function judgeDrainState(site: Site, turn: Turn): Finding[] {
  const { title, draining } = site;
  if (!draining) return [];
  const isOwn = excusedDaemons(site, turn).some(({ labels }) =>
    Object.entries(labels).some(([key, value]) => key.startsWith("topology-location-") && value === draining),
  );
  if (isOwn && turn.phase === "pre") return [];
  const found = `${title}: Rook has not finished with the drain of ${draining}, and holds the OSDs everywhere else`;
  // Rook never lets go of a failure domain whose OSD's Deployment remains without its node.
  const fix = `If the OSDs of ${draining} are gone for good, purge them and delete their Deployments.`;
  return [{ verdict: isOwn ? "warn" : "wait", found, fix }];
}

export function judgeStatus(site: Site, status: CephStatus, turn: Turn, options: Options): Finding[] {
  const checks = Object.entries(status.health.checks).map(([code, { severity, summary, muted = false }]) => {
    return { code, severity, message: summary.message, muted };
  });
  const findings = judgeHealth(site, { status: status.health.status, checks }, turn, options);
  if (!status.mgrmap.available) {
    findings.push({ verdict: "wait", found: `${site.title} has no active manager to report its placement groups` });
  }
  const mayBeDegraded = mayStayDegraded(site, turn);
  const clean = cleanStates(site);
  const unclean = status.pgmap.pgs_by_state
    .filter(({ state_name: state }) => !(mayBeDegraded ? state.split("+").includes("active") : clean.test(state)))
    .map(({ count, state_name: state }) => `${count} ${state}`);
  if (unclean.length > 0) {
    findings.push({ verdict: "wait", found: `${site.title}: placement groups are not clean: ${listSome(unclean)}` });
  }
  return findings;
}

/** Rook's pattern is Go's. Where JavaScript cannot read it, the default is the safe guess. */
function cleanStates({ cluster }: Site): RegExp {
  try {
    return new RegExp(cluster.spec.disruptionManagement?.pgHealthyRegex || CLEAN);
  } catch {
    return CLEAN;
  }
}
