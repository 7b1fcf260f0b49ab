// What a turn means for the core gates: who is about to go down, and whose absence is allowed for.
import type { KubeNode } from "../../cluster/kube/kinds";
import { couldNotRead, type Finding, type OperationName, type Turn } from "../gate";
import type { Look } from "../look";

/** The annotation that tells Paceline's cordon from another party's. */
export const OUR_CORDON = "paceline.dev/cordoned";

/** The mark outlives `kubectl uncordon`. The API server knows whether the client that set it also set this cordon. */
export function isOurCordon({ metadata, spec }: KubeNode): boolean {
  const setters = (metadata.managedFields ?? []).flatMap(({ fieldsV1 }) =>
    fieldsV1?.["f:spec"]?.["f:unschedulable"] ? [fieldsV1] : [],
  );
  const isAnothers = setters.some((fields) => !fields["f:metadata"]?.["f:annotations"]?.[`f:${OUR_CORDON}`]);
  return spec.unschedulable && OUR_CORDON in metadata.annotations && !isAnothers;
}

const DRAINING: OperationName[] = ["upgrade", "rollback", "reboot", "replace", "rebuild"];

/** Whether the subjects are about to be drained and taken down. */
export function takesDown(turn: Turn): boolean {
  return turn.phase === "pre" && DRAINING.includes(turn.operation);
}

/** Whether what the subjects store is gone for good afterwards. */
export function destroysData(turn: Turn): boolean {
  return turn.operation === "replace" || turn.operation === "rebuild";
}

export function subjectNames(turn: Turn): Set<string> {
  return new Set(turn.subjects.map(({ name }) => name));
}

/** Nodes that need not be up. A subject's excuse ends with its reboot: from then on it has to be well. */
export function allowedOut(turn: Turn): Set<string> {
  const out = new Set([...turn.policy.parked, ...turn.excused]);
  for (const { name } of turn.subjects) {
    if (turn.operation === "replace" || (turn.operation === "add" && turn.phase === "pre")) out.add(name);
    else if (turn.phase !== "pre") out.delete(name);
  }
  return out;
}

/** Excused nodes that will be well again before this subject's turn. Only a survey looks ahead; a roll sees for itself. */
export function mendedBefore(turn: Turn, subject: string): Set<string> {
  if (!turn.survey || turn.operation === "replace") return new Set();
  const excused = new Set(turn.excused);
  const order = turn.subjects.map(({ name }) => name).filter((name) => excused.has(name));
  return new Set(excused.has(subject) ? order.slice(0, order.indexOf(subject)) : order);
}

/** A survey asks every machine that is ours. A roll, which asks again and again, only the subject and the control plane. */
export function machinesToAsk({ cluster }: Look, turn: Turn): string[] {
  const subjects = subjectNames(turn);
  const out = allowedOut(turn);
  const isDeadOrUnborn = turn.operation === "replace" || turn.operation === "add";
  return cluster.members
    .filter(({ name, role, listed, registered }) => {
      // A node that an unfinished rebuild has removed may be anywhere in its install.
      const isOutside = isDeadOrUnborn || (turn.operation === "rebuild" && !registered);
      if (subjects.has(name)) return !(isOutside && out.has(name));
      if (out.has(name) || !registered) return false;
      return role === "controlplane" || (turn.survey && (listed !== undefined || !cluster.inventory));
    })
    .map(({ name }) => name);
}

/** An excused node may be in mid-reboot, which is worth waiting for even in a survey. */
export function noAnswer(node: string, error: unknown, turn: Turn, what = `the machine ${node}`): Finding {
  const finding = couldNotRead(what, error, turn, node);
  const mayReturn =
    turn.excused.includes(node) && couldNotRead("", error, { ...turn, survey: false }).verdict === "wait";
  return mayReturn ? { ...finding, verdict: "wait" } : finding;
}

/** The line of stack config that accepts an outage. */
export function outageConfig(key: "volumes" | "budgets" | "pods" | "workloads", names: string[]): string {
  return `paceline:outages: { ${key}: [${names.join(", ")}] }`;
}

export function count(amount: number, noun: string): string {
  return `${amount} ${noun}${amount === 1 ? "" : "s"}`;
}
