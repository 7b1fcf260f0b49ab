import pLimit from "p-limit";
import { objectPath } from "../../cluster/kube/client";
import {
  pdbs,
  isFinished,
  isReady,
  nameOf,
  nodes,
  type Pod,
  type PodDisruptionBudget,
  pods,
} from "../../cluster/kube/kinds";
import { groupBy } from "../../cluster/util/collections";
import { ApiError, describeError, hasStatus, Unreachable } from "../../cluster/util/errors";
import { listSome } from "../../cluster/util/text";
import {
  hasOnlyDeclaredPdbs,
  isEvictable,
  isInstanceManager,
  mayGoDownWithNode,
  podsOn,
  servesStorage,
} from "../../gates/drain/evictable";
import { fixForReturning } from "../../gates/drain/returning-pods";
import { nameOfWorkload } from "../../gates/drain/workloads";
import type { ClusterView } from "../../gates/framework/cluster-view";
import type { Policy } from "../../gates/framework/config";
import { declaredLastReplicas } from "../../gates/longhorn/removal";
import type { Attempt, Run } from "../framework/step";
import type { Condition } from "../framework/waiting";
import { aloneAnd, awaitClearance, guardsAgree, mayLoseNode } from "./clearance";

const WORKLOADS_AT_ONCE = 8;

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
  const failures: unknown[] = [];
  let isCutShort = false;
  const askInTurn = async (group: Pod[]): Promise<void> => {
    for (const pod of group) {
      if (isCutShort || !clearance.isFresh()) return;
      try {
        answers.set(pod.metadata.uid, (await remove(run, pod, bypassingPdb.has(pod))) ?? null);
      } catch (error) {
        isCutShort = true;
        if (error instanceof Unreachable || hasStatus(error, 409)) answers.set(pod.metadata.uid, describeError(error));
        else failures.push(error);
      }
    }
  };
  // Evictions that meet at one PDB cost the API server half a second. Storage leaves one pod at a time.
  const groups = groupBy(leaving, (pod) => (takesStorage ? "" : nameOfWorkload(pod)));
  const limit = pLimit(WORKLOADS_AT_ONCE);
  await Promise.all([...groups.values()].map((group) => limit(askInTurn, group)));
  if (failures.length > 0) throw failures[0];
  return answers;
}

async function declaredAmong(leaving: Pod[], run: Run, attempt: Attempt, view: ClusterView): Promise<Set<Pod>> {
  const all = await budgetsIfDeclared(view, run.settings);
  // Longhorn never lifts its PDB for a volume's last replica, so a declared outage has to go past it.
  const losesVolumes =
    run.settings.outages.volumes.length > 0 &&
    leaving.some(isInstanceManager) &&
    (await declaredLastReplicas(view, run.settings, attempt.work.node)).length > 0;
  return new Set(
    leaving.filter((pod) => hasOnlyDeclaredPdbs(pod, all, run.settings) || (losesVolumes && isInstanceManager(pod))),
  );
}

/** Here a PDB matters only if its outage is declared. */
async function budgetsIfDeclared(view: ClusterView, { outages }: Policy): Promise<PodDisruptionBudget[]> {
  return outages.budgets.length > 0 ? view.list(pdbs) : [];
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

/** The pods that would go down with the node, other than those whose outage is declared. */
export async function leftOn(attempt: Attempt, view: ClusterView): Promise<Pod[]> {
  const { node } = attempt.work;
  const [onNode, isDown] = await Promise.all([view.select(podsOn(node)), isKnownDown(attempt, view)]);
  const left = onNode.filter((pod) => isEvictable(pod) && !isFinished(pod));
  if (isDown || left.length === 0) return [];
  const { policy } = attempt.gateContext("pre");
  const all = await budgetsIfDeclared(view, policy);
  return left.filter((pod) => !mayGoDownWithNode(pod, all, policy));
}

/** Nothing on such a node ever confirms that a pod has stopped. One that merely falters in its drain is waited for. */
export async function isKnownDown(attempt: Attempt, view: ClusterView): Promise<boolean> {
  const { node: name } = attempt.work;
  if (!attempt.gateContext("pre").excused.includes(name)) return false;
  return !(await view.list(nodes)).some((node) => node.metadata.name === name && isReady(node));
}
