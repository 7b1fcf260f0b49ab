import { objectPath } from "../../cluster/kube/client";
import { pdbs, isFinished, isReady, type Kind, nameOf, nodes, type Pod, pods } from "../../cluster/kube/kinds";
import { ApiError, describeError, hasStatus, Unreachable } from "../../cluster/util/errors";
import { listSome } from "../../cluster/util/text";
import {
  hasOnlyDeclaredPdbs,
  isEvictable,
  isInstanceManager,
  mayGoDownWithNode,
  servesStorage,
} from "../../gates/drain/evictable";
import { fixForReturning } from "../../gates/drain/returning-pods";
import type { ClusterView } from "../../gates/framework/cluster-view";
import { declaredLastReplicas } from "../../gates/longhorn/removal";
import type { Attempt, Run } from "../framework/step";
import type { Condition } from "../framework/waiting";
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
  let bypassingPdb = new Set<Pod>();
  const first: Condition = async (view) => {
    bypassingPdb = await declaredAmong(leaving, run, attempt, view);
    return (await mayDrain(view)) ?? (takesStorage ? mayLoseNode(run, attempt)(view) : undefined);
  };
  const last: Condition = (view) => requireCordoned(attempt, view);
  const clearance = await awaitClearance(run, aloneAnd(run, attempt, { first, last }));

  const answers: Answers = new Map();
  for (const pod of leaving) {
    if (!clearance.isFresh()) break;
    try {
      answers.set(pod.metadata.uid, (await remove(run, pod, bypassingPdb.has(pod))) ?? null);
    } catch (error) {
      if (!(error instanceof Unreachable) && !hasStatus(error, 409)) throw error;
      answers.set(pod.metadata.uid, describeError(error));
      break;
    }
  }
  return answers;
}

async function declaredAmong(leaving: Pod[], run: Run, attempt: Attempt, view: ClusterView): Promise<Set<Pod>> {
  const all = await view.list(pdbs);
  // Longhorn never lifts its PDB for a volume's last replica, so a declared outage has to go past it.
  const losesVolumes =
    leaving.some(isInstanceManager) && (await declaredLastReplicas(view, run.settings, attempt.work.node)).length > 0;
  return new Set(
    leaving.filter((pod) => hasOnlyDeclaredPdbs(pod, all, run.settings) || (losesVolumes && isInstanceManager(pod))),
  );
}

/** Gives the reason if the eviction is refused for now. */
async function remove({ cluster: { kube } }: Run, pod: Pod, bypassesPdb: boolean): Promise<string | undefined> {
  const { name, namespace, uid } = pod.metadata;
  const deleteOptions = { preconditions: { uid } };
  try {
    if (bypassesPdb) {
      await kube.delete(pods, pod.metadata, deleteOptions);
    } else {
      const body = { apiVersion: "policy/v1", kind: "Eviction", metadata: { name, namespace }, deleteOptions };
      await kube.transport.send(`${objectPath(pods, pod.metadata)}/eviction`, { method: "POST", body });
    }
    return undefined;
  } catch (error) {
    // An operator refuses in this way, with any status, what it moves itself. The API is well, and the other pods can go.
    const refusal = /admission webhook .* denied the request.*|failed calling webhook.*/s.exec(describeError(error));
    if (refusal) return refusal[0];
    if (hasStatus(error, 404)) return undefined;
    if (hasStatus(error, 429)) return error.causes.join("; ");
    if (hasStatus(error, 403) && error.message.includes("being terminated")) return "its namespace is being deleted";
    if (error instanceof ApiError && error.status !== 409)
      throw new Error(`${nameOf(pod)} cannot be evicted: ${error.message}`);
    throw error;
  }
}

export async function requireCordoned({ work: { node } }: Attempt, view: ClusterView): Promise<undefined> {
  const found = (await view.list(nodes)).find(({ metadata }) => metadata.name === node);
  if (!found?.spec.unschedulable)
    throw new Error(
      `someone has uncordoned ${node}, so it may be running workloads again\n  fix: Resume, which drains it again.`,
    );
}

/** The pods that would go down with the node, other than those whose outage is declared. The view must not come from the watch cache. */
export async function leftOn(attempt: Attempt, view: ClusterView): Promise<Pod[]> {
  const { node } = attempt.work;
  const [onNode, isDown] = await Promise.all([view.list(podsOn(node)), isKnownDown(attempt, view)]);
  const left = onNode.filter((pod) => pod.spec.nodeName === node && isEvictable(pod) && !isFinished(pod));
  if (isDown || left.length === 0) return [];
  const all = await view.list(pdbs);
  return left.filter((pod) => !mayGoDownWithNode(pod, all, attempt.gateContext("pre").policy));
}

export function podsOn(node: string): Kind<Pod> {
  return { ...pods, fieldSelector: `spec.nodeName=${node}` };
}

/** Nothing on such a node ever confirms that a pod has stopped. One that merely falters in its drain is waited for. */
export async function isKnownDown(attempt: Attempt, view: ClusterView): Promise<boolean> {
  const { node: name } = attempt.work;
  const isUp = (await view.list(nodes)).some((node) => node.metadata.name === name && isReady(node));
  return !isUp && attempt.gateContext("pre").excused.includes(name);
}
