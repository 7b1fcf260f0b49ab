import { z } from "zod";
import { AccessDenied, Unreachable } from "../../cluster/errors";
import { isReady, type KubeNode, nodes as nodeKind } from "../../cluster/kube/kinds";
import type { BootStatus, Service } from "../../cluster/machine";
import { listOf, listSome } from "../../cluster/values";
import { couldNotRead, type Finding, type Gate, holdUp, type Subject, type Turn } from "../gate";
import { askEach } from "../look";
import { findOwnNode } from "./own-node";
import { allowedOut, isOurCordon, machinesToAsk, noAnswer, subjectNames, takesDown } from "./turn";

const options = z.object({
  ignoreServices: listOf(z.string().trim()).describe(
    "Services whose state does not matter once the boot has finished.",
  ),
});
type Options = z.infer<typeof options>;

interface Facts {
  nodes: Map<string, KubeNode>;
  services: Map<string, Service[] | Error>;
  boots: Map<string, BootStatus | Error | undefined>;
  /** Of the subjects, as their machines say. */
  bootIds: Map<string, string | Error>;
  ownNode?: string;
}

export const nodes: Gate<Facts, Options> = {
  name: "nodes",
  phases: ["pre", "return", "post"],
  options,

  async read(look, turn) {
    const subjects = [...subjectNames(turn)];
    const isPre = turn.phase === "pre";
    const isDead = turn.operation === "replace";
    const serving = isPre ? machinesToAsk(look, turn) : isDead ? [] : subjects;
    const [all, services, boots, bootIds] = await Promise.all([
      look.list(nodeKind),
      askEach(serving, async (name) => look.cluster.machine(name).services()),
      askEach(serving, async (name) => look.cluster.machine(name).bootStatus?.()),
      // Before a replacement, to be sure that it is dead. After anything else, to be sure that Ready is of this boot.
      askEach(isPre === isDead ? subjects : [], async (name) => look.cluster.machine(name).bootId()),
    ]);
    const ownNode = takesDown(turn) ? await findOwnNode(look) : undefined;
    return { nodes: new Map(all.map((node) => [node.metadata.name, node])), services, boots, bootIds, ownNode };
  },

  judge(facts, turn, options) {
    const judgeSubject = turn.phase === "pre" ? judgeLeaving : judgeReturned;
    const out = allowedOut(turn);
    return [
      // With no subject, the work was on the whole cluster.
      ...(turn.phase === "pre" || turn.subjects.length === 0 ? judgeInService(facts, turn) : []),
      ...turn.subjects.flatMap((subject) => judgeSubject(subject, facts, turn)),
      ...[...facts.services].flatMap(([node, services]) => {
        if (services instanceof Error) return [noAnswer(node, services, turn)];
        if (out.has(node)) return [];
        const unfinished = judgeBoot(node, facts.boots.get(node), services, turn);
        return unfinished ?? services.flatMap((service) => judgeService(node, service, turn, options));
      }),
      ...turn.subjects.flatMap(({ name }) => (out.has(name) ? [] : judgeUnmet(name, facts.boots.get(name), turn))),
    ];
  },
};

function judgeInService({ nodes }: Facts, turn: Turn): Finding[] {
  const out = allowedOut(turn);
  const onlySubject = turn.subjects.length === 1 ? turn.subjects[0]?.name : undefined;
  return [...nodes].flatMap(([node, kube]): Finding[] => {
    if (out.has(node)) return [];
    const park = `or leave it alone with paceline:parked: [${node}]`;
    if (!isReady(kube)) {
      return [{ verdict: holdUp(turn), node, found: `${node} is ${readiness(kube)}`, fix: `Bring it back, ${park}` }];
    }
    if (!kube.spec.unschedulable) return [];
    if (node === onlySubject) {
      if (isOurCordon(kube)) return [];
      return [{ verdict: "warn", node, found: `${node} was cordoned by someone else, and will stay cordoned` }];
    }
    const found = `${node} is cordoned, so taking another node out would make two`;
    return [{ verdict: holdUp(turn), node, found, fix: `Run kubectl uncordon ${node}, ${park}` }];
  });
}

function judgeLeaving({ name: node }: Subject, { nodes, bootIds, ownNode }: Facts, turn: Turn): Finding[] {
  if (node === ownNode) {
    const found = `Paceline is running on ${node}, and would stop itself by draining it`;
    return [{ verdict: "block", node, found, fix: "Run it from elsewhere, or leave this node out of paceline:nodes." }];
  }
  if (turn.operation !== "replace") return [];

  const answer = bootIds.get(node);
  const kube = nodes.get(node);
  // Only silence suggests death. With its Node deleted, a machine has no address left to be asked at.
  const isInDoubt = answer instanceof AccessDenied || (kube && !(answer instanceof Unreachable));
  if (answer instanceof Error && isInDoubt) return [couldNotRead(`the machine ${node}`, answer, turn, node)];
  if (answer instanceof Error && !(kube && isReady(kube))) return [];
  const found = `${node} ${answer instanceof Error ? "is still Ready" : "still answers"}, and only a dead node is replaced`;
  return [{ verdict: "block", node, found, fix: "Switch it off first, or use the rebuild operation." }];
}

function judgeReturned({ name: node, bootIdBefore }: Subject, { nodes, bootIds }: Facts, turn: Turn): Finding[] {
  const kube = nodes.get(node);
  const notYet = (found: string, fix = "Look at its console and its kubelet's log."): Finding[] => [
    { verdict: holdUp(turn), node, found, fix },
  ];
  if (turn.operation === "replace")
    return kube ? notYet(`${node} is still a Node`, `Run kubectl delete node ${node}`) : [];

  const bootId = bootIds.get(node);
  if (bootId instanceof Error) return [noAnswer(node, bootId, turn)];
  if (bootId === bootIdBefore) return notYet(`${node} has not rebooted: its boot ID is unchanged`);
  if (!kube) return notYet(`${node} has not registered with Kubernetes`);
  if (kube.status.nodeInfo.bootID !== bootId) return notYet(`the kubelet of ${node} has not reported since the reboot`);
  return isReady(kube) ? [] : notYet(`${node} is ${readiness(kube)}`);
}

/** No setting excuses this: Talos reboots a node whose boot has taken 70 minutes, into the old image after an upgrade. */
function judgeBoot(
  node: string,
  boot: BootStatus | Error | undefined,
  services: Service[],
  turn: Turn,
): Finding[] | undefined {
  if (boot instanceof Error) return [noAnswer(node, boot, turn)];
  if (!boot || boot.stage === "running") return undefined;
  return [{ verdict: holdUp(turn), node, found: describeBoot(node, boot, services), fix: FINISH_BOOT }];
}

export const FINISH_BOOT =
  "Give a waiting extension its config, or take it out of the schematic. Talos reboots the node after 70 minutes of this.";

/** After the reboot the roll waits until Talos calls the node ready, since only then does Talos keep a new image. */
function judgeUnmet(node: string, boot: BootStatus | Error | undefined, turn: Turn): Finding[] {
  if (!takesDown(turn) || boot instanceof Error || boot?.stage !== "running" || boot.unmet.length === 0) return [];
  const found = `Talos does not call ${node} ready (it lacks ${listSome(boot.unmet)}), and after the reboot it must`;
  return [{ verdict: "warn", node, found, fix: "`talosctl get machinestatus -o yaml` gives the cause." }];
}

export function describeBoot(node: string, { stage, unmet }: BootStatus, services: Service[]): string {
  const pending = services.filter(({ state }) => !["Running", "Finished", "Skipped"].includes(state));
  const causes =
    pending.length > 0
      ? pending.map(({ id, state }) => `service ${id} is ${state}`)
      : unmet.map((name) => `it lacks ${name}`);
  return `${node} has not finished booting (its stage is ${stage})${causes.length > 0 ? `: ${listSome(causes)}` : ""}`;
}

function judgeService(node: string, { id, state, healthy }: Service, turn: Turn, options: Options): Finding[] {
  const isWell = state === "Running" ? healthy !== false : state === "Finished" || state === "Skipped";
  // A full etcd may fail its health check, and that is what defragmenting cures.
  if (isWell || options.ignoreServices.includes(id) || (id === "etcd" && turn.operation === "defrag")) return [];
  // Once the boot has finished, an extension that waits harms nothing. Volumes depend on iscsid, though.
  const isIdleExtension = id.startsWith("ext-") && id !== "ext-iscsid" && state === "Waiting";
  return [
    {
      verdict: isIdleExtension ? "warn" : holdUp(turn),
      node,
      found: `service ${id} on ${node} is ${state === "Running" ? "unhealthy" : state}`,
      fix: `Read its log, or set paceline:gates: { nodes: { ignoreServices: [${id}] } }`,
    },
  ];
}

function readiness({ metadata, status }: KubeNode): string {
  if (metadata.deletionTimestamp) return "being deleted";
  const reason = status.conditions.find(({ type }) => type === "Ready")?.reason;
  return reason ? `not Ready (${reason})` : "not Ready";
}
