// Ceph itself: what is true of its daemons, and what it would say if asked.
import type { ExecResult } from "../../node/containers";

const PGS = 32;
const EBUSY = 16;
const EINVAL = 22;

export interface Daemon {
  readonly type: "osd" | "mon";
  readonly id: string;
  readonly host: string;
  /** Absent while it runs. */
  stoppedAt?: number;
  /** Until then, an OSD that has come back lacks the writes that it missed. */
  behindUntil: number;
  /** Its disk was erased. */
  isLost?: boolean;
}

export interface Behaviour {
  size: number;
  notice: number;
  recovery: number;
  outAfter: number;
  warnings: Record<string, string>;
}

export const crushName = (host: string): string => host.replaceAll(".", "-");
const hostsOf = (daemons: Daemon[]) => [...new Set(daemons.map(({ host }) => host))];
const json = (value: unknown): ExecResult => ({ exitCode: 0, stdout: JSON.stringify(value) });

/** One pool, with a copy on each of `size` hosts. It needs all copies but one to serve. */
export class Storage {
  readonly daemons: Daemon[] = [];
  readonly muted = new Set<string>();

  constructor(private readonly behaviour: Behaviour) {}

  of(type: Daemon["type"]): Daemon[] {
    return this.daemons.filter((daemon) => daemon.type === type);
  }

  /** The hosts whose copies are really missing or behind, whether or not Ceph has noticed. */
  degradedHosts(after = 0): string[] {
    const { outAfter, recovery, size } = this.behaviour;
    const canHeal = hostsOf(this.of("osd").filter((osd) => !this.isDown(osd, outAfter))).length >= size;
    const isReplaced = (osd: Daemon) => canHeal && this.isDown(osd, outAfter + recovery);
    return hostsOf(
      this.of("osd").filter((osd) => (this.isDown(osd, after) && !isReplaced(osd)) || osd.behindUntil > Date.now()),
    );
  }

  get seemsClean(): boolean {
    return this.degradedHosts(this.behaviour.notice).length === 0;
  }

  status() {
    const { notice, outAfter, warnings } = this.behaviour;
    const osds = this.of("osd").filter((osd) => this.isDown(osd, notice) && !this.isDown(osd, outAfter));
    const deadHosts = hostsOf(osds).filter((host) => this.of("osd").every((osd) => osd.host !== host || osd.stoppedAt));
    const mons = this.of("mon").filter((mon) => this.isDown(mon, notice));
    const quorum = this.of("mon").flatMap((mon) => (mons.includes(mon) ? [] : [mon.id]));
    const degraded = this.degradedHosts(notice);
    const messages = Object.entries({
      ...warnings,
      OSD_DOWN: osds.length > 0 && `${osds.length} osds down`,
      OSD_HOST_DOWN: deadHosts.length > 0 && `${deadHosts.length} host (${osds.length} osds) down`,
      MON_DOWN: mons.length > 0 && `${mons.length}/${this.of("mon").length} mons down, quorum ${quorum.join()}`,
      PG_DEGRADED: degraded.length > 0 && `Degraded data redundancy: ${PGS} pgs degraded`,
      PG_AVAILABILITY: !this.serves(degraded) && `Reduced data availability: ${PGS} pgs inactive`,
    }).filter((entry): entry is [string, string] => entry[1] !== false);
    const checks = Object.fromEntries(
      messages.map(([code, message]) => [
        code,
        { severity: "HEALTH_WARN", summary: { message }, muted: this.muted.has(code) },
      ]),
    );
    const unclean = this.serves(degraded) ? "active+undersized+degraded" : "undersized+degraded+peered";
    return {
      health: { status: messages.every(([code]) => this.muted.has(code)) ? "HEALTH_OK" : "HEALTH_WARN", checks },
      quorum_names: quorum,
      pgmap: {
        num_pgs: PGS,
        pgs_by_state: [{ state_name: degraded.length > 0 ? unclean : "active+clean", count: PGS }],
      },
      mgrmap: { available: true },
    };
  }

  hasQuorum(without: string[] = []): boolean {
    return (
      this.of("mon").filter(({ id, stoppedAt }) => !stoppedAt && !without.includes(id)).length >
      this.of("mon").length / 2
    );
  }

  /** The `ceph` command, always in JSON. */
  run(command: string[]): ExecResult {
    const words = command.filter(
      (word, index) => !word.startsWith("-") && !/^(-f|--format)$/.test(command[index - 1] ?? ""),
    );
    const [call, ids] = [words.slice(0, 3).join(" "), words.slice(3)];
    if (!this.hasQuorum()) return { exitCode: 1, stderr: "timed out\n" };
    if (call === "ceph status") return json(this.status());
    if (call === "ceph osd tree") return json({ nodes: this.tree(), stray: [] });
    if (call === "ceph mon ok-to-stop") {
      const stderr = `Error EBUSY: not enough monitors would be available after stopping mons [${ids.join()}]\n`;
      return this.hasQuorum(ids) ? { exitCode: 0 } : { exitCode: EBUSY, stderr };
    }
    if (call !== "ceph osd ok-to-stop") return { exitCode: EINVAL, stderr: "Error EINVAL: invalid command\n" };
    // Like the real one, it consents for an OSD that is down or does not exist.
    const leaving = hostsOf(this.of("osd").filter(({ id, stoppedAt }) => ids.includes(id) && !stoppedAt));
    const isSafe =
      leaving.length === 0 || this.serves([...new Set([...leaving, ...this.degradedHosts(this.behaviour.notice)])]);
    const answer = json({ ok_to_stop: isSafe, osds: ids.map(Number) });
    const stderr = `Error EBUSY: unsafe to stop osd(s) at this time (${PGS} PGs are or would become offline)\n`;
    return isSafe ? answer : { ...answer, exitCode: EBUSY, stderr };
  }

  private tree() {
    return hostsOf(this.of("osd")).flatMap((host, index) => {
      const osds = this.of("osd").filter((osd) => osd.host === host);
      const stateOf = (osd: Daemon) => (this.isDown(osd, this.behaviour.notice) ? "down" : "up");
      return [
        { id: -2 - index, name: crushName(host), type: "host", children: osds.map(({ id }) => Number(id)) },
        ...osds.map((osd) => ({ id: Number(osd.id), name: `osd.${osd.id}`, type: "osd", status: stateOf(osd) })),
      ];
    });
  }

  private serves(missingHosts: string[]): boolean {
    return missingHosts.length < Math.min(2, this.behaviour.size);
  }

  private isDown({ stoppedAt }: Daemon, atLeast: number): boolean {
    return stoppedAt !== undefined && Date.now() - stoppedAt >= atLeast;
  }
}
