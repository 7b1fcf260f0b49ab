import { describeError, Unreachable } from "../../cluster/errors";
import { objectPath } from "../../cluster/kube/client";
import { budgets, isFinished, isReady, type Kind, nameOf, nodes, type Pod, pods } from "../../cluster/kube/kinds";
import { hasStatus } from "../../cluster/kube/transport";
import { listSome } from "../../cluster/values";
import { declaredLastReplicas, fixForReturning } from "../../gates/core";
import {
  hasOnlyDeclaredBudgets,
  isEvictable,
  isInstanceManager,
  mayGoDownWithNode,
  servesStorage,
} from "../../gates/evictable";
import type { Look } from "../../gates/look";
import type { Attempt, Run } from "../step";
import type { Condition } from "../waiting";
import { aloneAnd, awaitClearance, guardsAgree, mayLoseNode } from "./clearance";

/** The node holds pods that its drain should have moved. */
export class NotEmpty extends Error {
  constructor(
    node: string,
    readonly pods: Pod[],
  ) {
    const names = listSome(pods.map(nameOf));
    super(
      `pods keep coming back to the cordoned ${node}, and would go down with it: ${names}\n  fix: ${fixForReturning(pods)}`,
    );
  }
}

/** Null for a pod that is on its way, and otherwise what it is held by. */
export type Answers = Map<string, string | null>;

/** Asks each pod to leave, for as long as one clearance lasts. Gives an answer, by UID, for those that it reached. */
export async function evict(run: Run, attempt: Attempt, leaving: Pod[]): Promise<Answers> {
  const mayDrain = guardsAgree(run, attempt, (gate) => gate.guardsDrain, { isDraining: true });
  const takesStorage = leaving.some(servesStorage);
  let goingPastBudget = new Set<Pod>();
  const first: Condition = async (look) => {
    goingPastBudget = await declaredAmong(leaving, run, attempt, look);
    return (await mayDrain(look)) ?? (takesStorage ? mayLoseNode(run, attempt)(look) : undefined);
  };
  const last: Condition = (look) => requireCordoned(attempt, look);
  const clearance = await awaitClearance(run, aloneAnd(run, attempt, { first, last }));

  const answers: Answers = new Map();
  for (const pod of leaving) {
    if (!clearance.isFresh()) break;
    try {
      answers.set(pod.metadata.uid, (await remove(run, pod, goingPastBudget.has(pod))) ?? null);
    } catch (error) {
      if (!(error instanceof Unreachable) && !hasStatus(error, 409)) throw error;
      answers.set(pod.metadata.uid, describeError(error));
      break;
    }
  }
  return answers;
}

async function declaredAmong(leaving: Pod[], run: Run, attempt: Attempt, look: Look): Promise<Set<Pod>> {
  const all = await look.list(budgets);
  // Longhorn never lifts its budget for a volume's last replica, so a declared outage has to go past it.
  const losesVolumes =
    leaving.some(isInstanceManager) && (await declaredLastReplicas(look, run.settings, attempt.work.node)).length > 0;
  return new Set(
    leaving.filter((pod) => hasOnlyDeclaredBudgets(pod, all, run.settings) || (losesVolumes && isInstanceManager(pod))),
  );
}

/** Gives the reason if the eviction is refused for now. */
async function remove({ cluster: { kube } }: Run, pod: Pod, goesPastBudget: boolean): Promise<string | undefined> {
  const { name, namespace, uid } = pod.metadata;
  const deleteOptions = { preconditions: { uid } };
  try {
    if (goesPastBudget) {
      await kube.delete(pods, pod.metadata, deleteOptions);
    } else {
      const body = { apiVersion: "policy/v1", kind: "Eviction", metadata: { name, namespace }, deleteOptions };
      await kube.transport.send(`${objectPath(pods, pod.metadata)}/eviction`, { method: "POST", body });
    }
    return undefined;
  } catch (error) {
    if (hasStatus(error, 404)) return undefined;
    // KubeVirt's webhook refuses in this way what it must move itself. The API is well, and the other pods can go.
    if (error instanceof Unreachable) {
      const refusal = /admission webhook .* denied the request.*/s.exec(error.message);
      if (refusal) return refusal[0];
    }
    if (hasStatus(error, 429)) return error.causes.join("; ");
    if (hasStatus(error, 403) && error.message.includes("being terminated")) return "its namespace is being deleted";
    throw error;
  }
}

export async function requireCordoned({ work: { node } }: Attempt, look: Look): Promise<undefined> {
  const found = (await look.list(nodes)).find(({ metadata }) => metadata.name === node);
  if (!found?.spec.unschedulable)
    throw new Error(
      `someone has uncordoned ${node}, so it may be running workloads again\n  fix: Resume, which drains it again.`,
    );
}

/** The pods that would go down with the node, other than those whose outage is declared. For a fresh look only. */
export async function leftOn(attempt: Attempt, look: Look): Promise<Pod[]> {
  const { node } = attempt.work;
  const [onNode, isDown] = await Promise.all([look.list(podsOn(node)), isKnownDown(attempt, look)]);
  const left = onNode.filter((pod) => pod.spec.nodeName === node && isEvictable(pod) && !isFinished(pod));
  if (isDown || left.length === 0) return [];
  const all = await look.list(budgets);
  return left.filter((pod) => !mayGoDownWithNode(pod, all, attempt.turn("pre").policy));
}

export function podsOn(node: string): Kind<Pod> {
  return { ...pods, fieldSelector: `spec.nodeName=${node}` };
}

/** Nothing on such a node ever confirms that a pod has stopped. One that merely falters in its drain is waited for. */
export async function isKnownDown(attempt: Attempt, look: Look): Promise<boolean> {
  const { node: name } = attempt.work;
  const isUp = (await look.list(nodes)).some((node) => node.metadata.name === name && isReady(node));
  return !isUp && attempt.turn("pre").excused.includes(name);
}
