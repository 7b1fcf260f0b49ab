import { type Member, roleOf } from "../../cluster/fleet";
import { isReady, type KubeNode, nodes } from "../../cluster/kube/kinds";
import type { MachineFacts, Role } from "../../cluster/machine";
import { type Finding, type Gate, holdUp, type Turn } from "../gate";
import { askEach } from "../look";
import { type EtcdView, readEtcd, shortName } from "./etcd-view";
import { allowedOut, machinesToAsk, noAnswer, subjectNames } from "./turn";

interface Facts {
  members: Member[];
  inventoryFile?: string;
  nodes: Map<string, KubeNode>;
  addressless: string[];
  machines: Map<string, MachineFacts | Error>;
  discovered: { hostname: string; role: Role }[];
  etcd: EtcdView;
}

const SAME_CLUSTER = "Check that both contexts name the same cluster, and that the address is this node's and no VIP.";
const ROLE = { controlplane: "a control-plane node", worker: "a worker" };

export const membership: Gate<Facts> = {
  name: "membership",
  phases: ["pre", "post"],

  async read(look, turn) {
    const { members, inventory } = look.cluster;
    const asked = new Set(turn.phase === "pre" ? machinesToAsk(look, turn) : []);
    const addressless = members.filter(({ name, address }) => asked.has(name) && !address).map(({ name }) => name);
    for (const name of addressless) asked.delete(name);
    const [all, machines, discovered, etcd] = await Promise.all([
      look.list(nodes),
      askEach([...asked], (name) => look.facts(name)),
      turn.survey && turn.phase === "pre" ? look.cluster.machines.discover() : undefined,
      readEtcd(look, turn),
    ]);
    const byName = new Map(all.map((node) => [node.metadata.name, node]));
    const inventoryFile = inventory?.file;
    return { members, inventoryFile, nodes: byName, addressless, machines, discovered: discovered ?? [], etcd };
  },

  judge(facts, turn) {
    if (turn.phase === "post") return compareEtcd(facts, turn);
    return [
      ...compareInventory(facts, turn),
      ...facts.addressless.map((node): Finding => {
        const fix = "Give its address in the inventory or in the fallback file.";
        return { verdict: "block", node, found: `no address is known for ${node}`, fix };
      }),
      ...[...facts.machines].flatMap(([name, machine]) => compareMachine(name, machine, facts.nodes.get(name), turn)),
      ...compareDiscovery(facts, turn),
      ...compareEtcd(facts, turn),
    ];
  },
};

/** While nodes are being added or taken out, other lists of them are ahead of the cluster or behind it. */
function isChanging({ operation }: Turn): boolean {
  return operation === "add" || operation === "replace";
}

function compareInventory({ members, inventoryFile: file, nodes }: Facts, turn: Turn): Finding[] {
  if (!file) return [];
  const out = allowedOut(turn);
  const listed = new Map(members.flatMap(({ name, listed }) => (listed ? [[name, listed.role] as const] : [])));

  return [...new Set([...listed.keys(), ...nodes.keys()])].flatMap((node): Finding[] => {
    if (out.has(node)) return [];
    const role = listed.get(node);
    const registered = nodes.get(node);
    if (!registered) {
      const found = `${file} lists ${node}, but Kubernetes has no such Node`;
      const fix = "Correct the name or the kubeconfig context, or list the node under paceline:parked.";
      return [{ verdict: isChanging(turn) ? "warn" : "block", node, found, fix }];
    }
    const actual = roleOf(registered);
    if (role === actual) return [];
    if (role) {
      const found = `${node} is ${ROLE[role]} in ${file}, but ${ROLE[actual]} in Kubernetes`;
      return [{ verdict: "block", node, found, fix: "Correct the inventory, or the Node's role label." }];
    }
    if (actual === "worker") {
      return [{ verdict: "warn", node, found: `${file} does not list the worker ${node}, so it is left alone` }];
    }
    const found = `${file} does not list the control-plane node ${node}`;
    return [{ verdict: "block", node, found, fix: "Add it to the inventory, or check the kubeconfig context." }];
  });
}

function compareMachine(
  node: string,
  machine: MachineFacts | Error,
  kube: KubeNode | undefined,
  turn: Turn,
): Finding[] {
  if (machine instanceof Error) return [noAnswer(node, machine, turn)];
  if (machine.nodeName !== node) {
    const found = `the machine at the address of ${node} calls itself ${machine.nodeName}`;
    return [{ verdict: "block", node, found, fix: SAME_CLUSTER }];
  }
  if (!kube) return [];
  if (machine.role !== roleOf(kube)) {
    const found = `${node} is configured as ${ROLE[machine.role]}, but is ${ROLE[roleOf(kube)]} in Kubernetes`;
    return [{ verdict: "block", node, found, fix: SAME_CLUSTER }];
  }
  if (!isReady(kube) || kube.status.nodeInfo.bootID === machine.bootId) return [];
  // For a moment after a reboot, the Node is still Ready from the boot before.
  const verdict = turn.excused.includes(node) ? "wait" : holdUp(turn);
  const found = `the machine ${node} and its Node report different boot IDs: it just rebooted, or is another machine`;
  return [{ verdict, node, found, fix: SAME_CLUSTER }];
}

function compareDiscovery({ discovered, nodes, members }: Facts, turn: Turn): Finding[] {
  const known = new Set([...nodes.keys(), ...members.map(({ name }) => name), ...subjectNames(turn)].map(shortName));
  return discovered
    .filter(({ hostname }) => !known.has(shortName(hostname)))
    .map(({ hostname, role }) => ({
      // A machine that has just been replaced is still listed when its successor is added.
      verdict: role === "controlplane" && !isChanging(turn) ? "block" : "warn",
      found: `Talos discovery lists ${hostname} as ${ROLE[role]}, but Kubernetes has no such Node`,
      fix: "Check that both contexts name the same cluster. A removed machine's entry lapses in 30 minutes.",
    }));
}

function compareEtcd({ etcd }: Facts, turn: Turn): Finding[] {
  // The etcd gate reports a list that could not be read.
  if (etcd.members instanceof Error) return [];
  const out = allowedOut(turn);
  const removed = turn.operation === "replace" && turn.phase === "post" ? subjectNames(turn) : new Set();
  const seated = new Set(etcd.members.map(({ node }) => node));
  const missing = etcd.controlPlane.filter((node) => !seated.has(node) && !out.has(node));
  return [
    ...missing.map((node) => ({
      verdict: holdUp(turn),
      node,
      found: `${node} is a control-plane node, but not a member of etcd`,
      fix: "Read its etcd log to see why it has not joined.",
    })),
    ...etcd.members
      .filter(({ node }) => node === undefined || removed.has(node))
      .map(({ name, id, node }) => ({
        verdict: holdUp(turn),
        node,
        found: `etcd member ${name || "with no name"} (${id}) belongs to no control-plane node`,
        fix: "Bring its node back, or remove the member from etcd.",
      })),
  ];
}
