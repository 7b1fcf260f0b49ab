import { roleOf } from "../../cluster/fleet";
import { nodes } from "../../cluster/kube/kinds";
import type { EtcdMember, EtcdStatus } from "../../cluster/machine";
import type { Turn } from "../gate";
import { askEach, type Look } from "../look";
import { allowedOut, subjectNames } from "./turn";

/** etcd as its members describe it, joined with the control-plane nodes. */
export interface EtcdView {
  /** The nodes that should each run a member. */
  controlPlane: string[];
  /** By node. Parked and dead nodes are not asked. */
  statuses: Map<string, EtcdStatus | Error>;
  /** The node that gave the list of members: the leader's, if it answers. */
  spokesman?: string;
  members: (EtcdMember & { node?: string })[] | Error;
}

/** etcd and Talos know a machine by its host name, which Kubernetes may have with or without a domain, and as Talos tidies it. */
export function shortName(host: string): string {
  return host
    .toLowerCase()
    .replaceAll("_", "-")
    .replace(/[^a-z0-9.-]/g, "")
    .replace(/^[-.]+|[-.]+$/g, "")
    .replace(/\..*/s, "");
}

export function readEtcd(look: Look, turn: Turn): Promise<EtcdView> {
  const subjects = subjectNames(turn);
  const isAbsent = (name: string): boolean =>
    turn.policy.parked.includes(name) ||
    (subjects.has(name) && ["replace", "add"].includes(turn.operation) && allowedOut(turn).has(name));

  return look.once(`etcd for ${turn.phase} of ${[...subjects].join()}`, async () => {
    const controlPlane = [
      ...new Set([
        ...(await look.list(nodes)).filter((node) => roleOf(node) === "controlplane").map((n) => n.metadata.name),
        ...turn.subjects.filter(({ role }) => role === "controlplane").map(({ name }) => name),
      ]),
    ];
    const asked = controlPlane.filter((name) => !isAbsent(name));
    const statuses = await askStatuses(look, asked);
    const spokesman = leaderAmong(statuses) ?? answers(statuses)[0]?.[0];
    const members = spokesman
      ? await look.cluster
          .machine(spokesman)
          .etcd.members()
          .catch((error: Error) => error)
      : new Error("no control-plane node answered");
    if (members instanceof Error) return { controlPlane, statuses, spokesman, members };

    // A node that answers has said which member it is. Only a silent one is matched by name.
    const byId = new Map(answers(statuses).map(([node, { memberId }]) => [memberId, node]));
    const answered = new Set(byId.values());
    const byName = new Map(controlPlane.filter((node) => !answered.has(node)).map((node) => [shortName(node), node]));
    const joined = members.map((member) => ({
      ...member,
      node: byId.get(member.id) ?? byName.get(shortName(member.name)),
    }));
    return { controlPlane, statuses, spokesman, members: joined };
  });
}

/** The node whose member leads. Undefined during an election, or when the leader does not answer. */
export async function findEtcdLeader(look: Look): Promise<string | undefined> {
  const controlPlane = look.cluster.members.filter(({ role }) => role === "controlplane").map(({ name }) => name);
  return leaderAmong(await askStatuses(look, controlPlane));
}

export function answers<Answer>(asked: Map<string, Answer | Error>): [string, Answer][] {
  return [...asked].filter((entry): entry is [string, Answer] => !(entry[1] instanceof Error));
}

function askStatuses(look: Look, names: string[]): Promise<Map<string, EtcdStatus | Error>> {
  return askEach(names, (name) =>
    look.once(`etcd status of ${name}`, async () => look.cluster.machine(name).etcd.status()),
  );
}

function leaderAmong(statuses: Map<string, EtcdStatus | Error>): string | undefined {
  return answers(statuses).find(([, { memberId, leaderId }]) => memberId === leaderId)?.[0];
}
