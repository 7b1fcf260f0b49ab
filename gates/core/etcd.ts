import { z } from "zod";
import type { EtcdAlarm, EtcdStatus } from "../../cluster/machine";
import { redact } from "../../cluster/privacy";
import { couldNotRead, type Finding, type Gate, holdUp, type Turn } from "../gate";
import { askEach } from "../look";
import { answers, type EtcdView, readEtcd } from "./etcd-view";
import { allowedOut, count, destroysData, mendedBefore, takesDown } from "./turn";

const options = z.object({
  maxLag: z.number().int().min(0).default(1000).describe("How many raft entries a member may be behind."),
  maxQuotaPercent: z.number().min(1).max(100).default(90).describe("How much of its quota a database may fill."),
});
type Options = z.infer<typeof options>;
type Members = Exclude<EtcdView["members"], Error>;

interface Facts extends EtcdView {
  alarms: EtcdAlarm[] | Error;
  quotas: Map<string, number | Error>;
}

const READ_THE_LOG = "Read the member's log, and run again when it is well.";
const DEFRAGMENT = "Run the defrag operation first, or raise etcd's quota-backend-bytes.";

export const etcd: Gate<Facts, Options> = {
  name: "etcd",
  phases: ["pre", "return", "post"],
  guardsReboot: true,
  options,

  async read(look, turn) {
    const view = await readEtcd(look, turn);
    const answering = answers(view.statuses).map(([node]) => node);
    const [alarms, quotas] = await Promise.all([
      askEach(view.spokesman ? [view.spokesman] : [], (node) => look.cluster.machine(node).etcd.alarms()),
      askEach(turn.phase === "pre" ? answering : [], (node) => look.cluster.machine(node).etcd.quota()),
    ]);
    return { ...view, alarms: [...alarms.values()][0] ?? [], quotas };
  },

  judge(facts, turn, options) {
    const { members } = facts;
    if (turn.phase === "return" && turn.subjects.every(({ role }) => role === "worker")) return [];
    if (members instanceof Error) {
      const failures = [...facts.statuses].flatMap(([node, status]) =>
        status instanceof Error ? [couldNotRead(`etcd on ${node}`, status, turn, node)] : [],
      );
      return failures.length > 0 ? failures : [couldNotRead("etcd's members", members, turn)];
    }

    const troubles = memberTroubles(facts, members, turn, options);
    // A member stalls while it is defragmented, so no other may be missing, whatever its excuse.
    const out = turn.operation === "defrag" ? new Set() : allowedOut(turn);
    const isOfConcern = (node: string): boolean =>
      !out.has(node) && (turn.phase !== "return" || turn.subjects.some(({ name }) => name === node));
    return [
      ...[...troubles].filter(([node]) => isOfConcern(node)).map(([, finding]) => finding),
      ...judgeLeader(facts, troubles, turn),
      ...judgeAlarms(facts, members, turn),
      ...judgeRoom(facts, turn, options),
      ...(takesDown(turn) ? turn.subjects.flatMap(({ name }) => judgeQuorum(name, members, troubles, turn)) : []),
    ];
  },
};

/** For each control-plane node that cannot be counted on to vote, the reason. */
function memberTroubles(facts: Facts, members: Members, turn: Turn, { maxLag }: Options): Map<string, Finding> {
  const newest = Math.max(...answers(facts.statuses).map(([, { raftIndex }]) => raftIndex));

  function troubleOf(node: string, status: EtcdStatus | undefined): string | undefined {
    const member = members.find((candidate) => candidate.node === node);
    if (!status) return member && "is on a parked node";
    if (!member) return "is not in the cluster's list of members";
    if (member.learner || status.learner) return "is a learner, with no vote";
    if (!status.leaderId) return "has no leader";
    // Alarms show here too, and are judged apart.
    const errors = status.errors.filter((error) => !/NOSPACE|CORRUPT/.test(error));
    if (errors.length > 0) return `reports: ${redact(errors.join("; "))}`;
    const lag = newest - status.raftAppliedIndex;
    return lag > maxLag ? `is ${lag} entries behind` : undefined;
  }

  const troubles = new Map<string, Finding>();
  for (const node of facts.controlPlane) {
    const status = facts.statuses.get(node);
    if (status instanceof Error) {
      troubles.set(node, couldNotRead(`etcd on ${node}`, status, turn, node));
      continue;
    }
    const trouble = troubleOf(node, status);
    if (trouble)
      troubles.set(node, { verdict: holdUp(turn), node, found: `etcd on ${node} ${trouble}`, fix: READ_THE_LOG });
  }
  return troubles;
}

function judgeLeader({ statuses }: Facts, troubles: Map<string, Finding>, turn: Turn): Finding[] {
  const voting = answers(statuses).filter(([node]) => !troubles.has(node));
  const leaders = new Set(voting.map(([, { leaderId }]) => leaderId));
  if (leaders.size <= 1) return [];
  const found = `etcd's members name ${leaders.size} different leaders`;
  return [{ verdict: holdUp(turn), found, fix: "Run again when the election is over." }];
}

function judgeAlarms({ alarms }: Facts, members: Members, turn: Turn): Finding[] {
  if (alarms instanceof Error) return [couldNotRead("etcd's alarms", alarms, turn)];
  return alarms
    .filter(({ alarm }) => !(alarm === "NOSPACE" && turn.operation === "defrag"))
    .map(({ alarm, memberId }) => {
      const node = members.find(({ id }) => id === memberId)?.node;
      const fix = alarm === "NOSPACE" ? DEFRAGMENT : "Replace that member, or restore etcd from a snapshot.";
      return { verdict: "block", node, found: `etcd member ${node ?? memberId} has raised the alarm ${alarm}`, fix };
    });
}

function judgeRoom({ statuses, quotas }: Facts, turn: Turn, { maxQuotaPercent }: Options): Finding[] {
  if (turn.operation === "defrag") return [];
  const out = allowedOut(turn);
  return answers(statuses).flatMap(([node, { dbSize, dbSizeInUse }]): Finding[] => {
    const quota = quotas.get(node);
    if (quota === undefined || out.has(node)) return [];
    if (quota instanceof Error) return [couldNotRead(`etcd's quota on ${node}`, quota, turn, node)];
    if (dbSize * 100 <= quota * maxQuotaPercent) return [];
    const percent = (size: number): string => `${Math.round((size * 100) / quota)}%`;
    const found = `etcd on ${node} fills ${percent(dbSize)} of its quota, and uses ${percent(dbSizeInUse)}`;
    return [{ verdict: "block", node, found, fix: DEFRAGMENT }];
  });
}

function judgeQuorum(node: string, members: Members, troubles: Map<string, Finding>, turn: Turn): Finding[] {
  const mended = mendedBefore(turn, node);
  const voters = members.filter((member) => !member.learner || mended.has(member.node ?? ""));
  if (!voters.some((member) => member.node === node)) return [];
  // A mended node that has lost its seat will have one again.
  const rejoining = [...troubles.keys()].filter((name) => mended.has(name) && !members.some((m) => m.node === name));
  const others = [...voters.map((member) => member.node).filter((name) => name !== node), ...rejoining];
  const left = others.filter((name) => name !== undefined && (mended.has(name) || !troubles.has(name))).length;
  const size = others.length + 1;
  const quorum = Math.floor(size / 2) + 1;
  if (left >= quorum) return [];

  const found = `etcd needs ${quorum} of its ${count(size, "member")}, and would have ${left} without ${node}`;
  if (left < others.length) return [{ verdict: holdUp(turn), node, found, fix: "Bring the other members back first." }];
  if (turn.operation === "replace" || (destroysData(turn) && left === 0)) {
    return [{ verdict: "block", node, found, fix: "Add a control-plane node first, or restore etcd from a snapshot." }];
  }
  if (turn.policy.outages.controlPlane) {
    return [{ verdict: "warn", node, found: `the Kubernetes API stops while ${node} is down, as declared` }];
  }
  const fix = "To accept that the Kubernetes API stops meanwhile, set paceline:outages: { controlPlane: true }";
  return [{ verdict: "block", node, found, fix }];
}
