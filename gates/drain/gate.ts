import {
  controllerOf,
  isFinished,
  nameOf,
  nodes,
  pdbs,
  type Pod,
  type PodDisruptionBudget,
  pods,
} from "../../cluster/kube/kinds";
import { groupBy } from "../../cluster/util/collections";
import { listSome } from "../../cluster/util/text";
import { outageConfig } from "../framework/config";
import { blockOrWait, type Finding, type Gate, type GateContext } from "../framework/gate";
import { traitsOf } from "../framework/operations";
import { mayUse } from "../framework/opt-in";
import { findPlaceInPod, isOwnPod } from "../framework/own-place";
import { takesDown } from "../framework/targets";
import { isEvictable, isInstanceManager, podsOn, type Workloads } from "./evictable";
import { type Admission, ADMISSION_RULES, isClosed, readAdmission, UNSEEN } from "./movers";
import { pdbJudge } from "./pdbs";
import { judgeReturning } from "./returning-pods";

const STUCK_AFTER_MS = 60_000;

export const drainGate: Gate<Workloads & { admission: Admission; own?: Pod }> = {
  name: "drain",
  phases: ["pre"],
  guardsDrain: true,
  reads: [nodes, pods, pdbs],

  async read(view, context) {
    if (!takesDown(context)) return undefined;
    // From here on only the node's own pods are judged.
    if (context.isDraining) {
      const own = (await findPlaceInPod(view))?.pod;
      const here = await Promise.all(context.subjects.map(({ name }) => view.select(podsOn(name))));
      return { nodes: [], pods: here.flat(), pdbs: [], admission: UNSEEN, own };
    }
    const [allNodes, allPods, allPdbs] = await Promise.all([view.list(nodes), view.list(pods), view.list(pdbs)]);
    const mayHaveMovers = allPdbs.some((pdb) => isClosed(pdb) && !isLonghorns(pdb));
    // Without the permission to look, a closed budget blocks.
    const admission = mayHaveMovers && (await mayUse(view, ADMISSION_RULES)) ? await readAdmission(view) : UNSEEN;
    return { nodes: allNodes, pods: allPods, pdbs: allPdbs, admission, own: (await findPlaceInPod(view))?.pod };
  },

  judge(workloads, context) {
    const live = workloads.pods.filter(
      (pod) => isEvictable(pod) && !isFinished(pod) && !pod.metadata.deletionTimestamp && !isOwnPod(pod, workloads.own),
    );
    const byNode = groupBy(live, (pod) => pod.spec.nodeName);
    const stuckByNode = groupBy(
      workloads.pods.filter((pod) => isStuck(pod, context)),
      (pod) => pod.spec.nodeName,
    );
    const judgePdbs = pdbJudge(workloads, workloads.admission, context);
    return context.subjects.flatMap(({ name: node }) => {
      const leaving = byNode.get(node) ?? [];
      const orphans = leaving.filter(isOrphan).map((pod) => judgeOrphan(node, pod, context));
      // A dead node is drained by force, and once a drain has begun the eviction API speaks for the PDBs.
      if (traitsOf(context).nodeIsDead || context.isDraining) return orphans;
      const stuck = (stuckByNode.get(node) ?? []).map((pod) => judgeStuck(node, pod, context));
      return [...orphans, ...judgePdbs(node, leaving), ...judgeReturning(node, leaving, workloads, context), ...stuck];
    });
  },
};

function isLonghorns({ metadata }: PodDisruptionBudget): boolean {
  return metadata.name.startsWith("instance-manager-");
}

function isOrphan(pod: Pod): boolean {
  const { ownerReferences, labels } = pod.metadata;
  // Longhorn recreates its pods without always naming itself their controller.
  const isRemade = isInstanceManager(pod) || ownerReferences.some((o) => o.apiVersion.startsWith("longhorn.io/"));
  return !controllerOf(pod) && !isRemade && labels["app.kubernetes.io/managed-by"] !== "paceline";
}

function judgeOrphan(node: string, pod: Pod, context: GateContext): Finding {
  const name = nameOf(pod);
  if (traitsOf(context).nodeIsDead || context.policy.outages.pods.includes(name)) {
    return { verdict: "warn", node, found: `pod ${name} will be deleted, and nothing will recreate it` };
  }
  const fix = `Delete it, or accept its loss with ${outageConfig("pods", [name])}`;
  return { verdict: "block", node, found: `pod ${name} has no controller, so nothing would recreate it`, fix };
}

/** A pod's deletion time is the end of its grace period. NaN for one that is not being deleted. */
function overdueBy({ metadata }: Pod, { now }: GateContext): number {
  return now.getTime() - Date.parse(metadata.deletionTimestamp ?? "");
}

function isStuck(pod: Pod, context: GateContext): boolean {
  return isEvictable(pod) && !!pod.metadata.finalizers?.length && overdueBy(pod, context) >= 0;
}

function judgeStuck(node: string, pod: Pod, context: GateContext): Finding {
  const isLasting = overdueBy(pod, context) > STUCK_AFTER_MS;
  const outlook = isLasting ? "so the drain would hang" : "and the drain will wait for it";
  const found = `pod ${nameOf(pod)} is held by the finalizer ${listSome(pod.metadata.finalizers ?? [])}, ${outlook}`;
  const verdict = !isLasting || context.excused.includes(node) ? "warn" : blockOrWait(context);
  return { verdict, node, found, fix: "Fix the controller that owns the finalizer, or remove it from the pod." };
}
