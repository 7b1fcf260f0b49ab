import { type CephStatus, Toolbox } from "../../../cluster/ceph";
import { type KubeNode, type KubeObject, nodes } from "../../../cluster/kube/kinds";
import {
  type CephCluster,
  cephClusters,
  drainStates,
  poolOwners,
  rookApp,
  type RookPod,
  rookPods,
} from "../../../cluster/rook";
import { destroysData } from "../../core/turn";
import { couldNotRead, type Finding, type Gate, type Turn } from "../../gate";
import type { Look } from "../../look";
import { recently } from "../recently";
import { daemonsOf, isLive, isUp } from "./daemons";
import { type Options, options } from "./options";
import { hasNothingLeftToLose, judgeReport, judgeStatus, type Site } from "./report";
import { askToStop, judgeLosses, judgeObjections, nodesToStop, type Objection, quorumObjections } from "./stopping";

/** A wait looks again at every event in the cluster, which is too often to start a process in a pod. */
const REUSE_MS = 2_000;

type Answers = { status: CephStatus; objections: Objection[] } | { error: unknown } | "not ready";

interface Facts {
  site: Site;
  /** Absent where there is no toolbox, or Rook's report already holds the roll. */
  answers?: Answers;
}

export const cephGate: Gate<Facts[], Options> = {
  name: "ceph",
  phases: ["pre", "post"],
  guardsReboot: true,
  settles: true,
  options,

  async read(look, turn, settings) {
    // Neither takes anything from Ceph, and either may be the cure: Rook cannot write its report to a full etcd.
    if (turn.operation === "add" || turn.operation === "defrag") return undefined;
    const clusters = (await look.listIfServed(cephClusters))?.filter(({ spec }) => !spec.external?.enable);
    if (!clusters?.length) return undefined;
    return Promise.all(clusters.map((cluster) => readCluster(look, cluster, turn, settings)));
  },

  judge(clusters, turn, settings) {
    return clusters.flatMap(({ site, answers }) => {
      if (hasNothingLeftToLose(site, turn)) return [];
      const findings = [...judgeLosses(site, turn), ...judgeReport(site, turn, settings)];
      if (answers) findings.push(...judgeAnswers(site, answers, turn, settings));
      const asked = typeof answers === "object" && "objections" in answers;
      findings.push(
        ...judgeObjections(site, asked ? answers.objections : quorumObjections(site, turn), turn, settings),
      );
      // Rook and the toolbox mostly tell the same story.
      return [...new Map(findings.map((finding) => [finding.found, finding])).values()];
    });
  },
};

function judgeAnswers(site: Site, answers: Answers, turn: Turn, settings: Options): Finding[] {
  if (answers === "not ready") {
    const fix = "Repair its pod, or rely on Rook's report alone with gates.ceph.toolbox: false.";
    return [{ verdict: "wait", found: `${site.title}: the toolbox is not Ready`, fix }];
  }
  if ("error" in answers) return [couldNotRead(`${site.title} through the toolbox`, answers.error, turn)];
  return judgeStatus(site, answers.status, turn, settings);
}

async function readCluster(look: Look, cluster: CephCluster, turn: Turn, settings: Options): Promise<Facts> {
  const { namespace } = cluster.metadata;
  const isHere = ({ metadata }: KubeObject): boolean => metadata.namespace === namespace;
  const [allPods, allNodes, states, owners] = await Promise.all([
    look.list(rookPods),
    look.list(nodes),
    // The map outlives the setting.
    cluster.spec.disruptionManagement?.managePodBudgets ? look.list(drainStates) : [],
    Promise.all(turn.operation === "replace" ? poolOwners.map((kind) => look.listIfServed(kind)) : []),
  ]);
  const pods = allPods.filter(isHere);
  const byName = new Map(allNodes.map((node) => [node.metadata.name, node]));
  // A daemon on a local volume has no node selector, so once evicted nothing says where it belongs.
  const drained = turn.phase === "pre" && !destroysData(turn) ? turn.excused[0] : undefined;
  const site: Site = {
    title: `Ceph in ${namespace}`,
    cluster,
    daemons: daemonsOf(pods, byName).map((daemon) => ({ ...daemon, node: daemon.node ?? drained })),
    draining: states.find(isHere)?.data["draining-failure-domain"],
    pools: owners
      .flatMap((list) => list?.filter(isHere) ?? [])
      .flatMap(({ metadata, spec }) => spec.map((pool) => ({ owner: metadata.name, pool }))),
  };
  // A preview only warns of a wait, so it goes on to look for blockers.
  const isHeld = judgeReport(site, turn, settings).some(
    ({ verdict }) => verdict === "block" || (verdict === "wait" && !turn.survey),
  );
  if (isHeld || !settings.toolbox || hasNothingLeftToLose(site, turn)) return { site };
  return { site, answers: await askToolbox(look, site, pods, byName, turn) };
}

async function askToolbox(
  look: Look,
  site: Site,
  pods: RookPod[],
  byName: Map<string, KubeNode>,
  turn: Turn,
): Promise<Answers | undefined> {
  const candidates = pods.filter((pod) => pod.metadata.labels.app === rookApp.toolbox && isLive(pod));
  if (candidates.length === 0) return undefined;
  const pod = candidates.find((candidate) => isUp(candidate, byName));
  if (!pod) return "not ready";

  const { kube } = look.cluster;
  const toolbox = new Toolbox(kube, { ...pod.metadata, container: pod.spec.containers[0]?.name });
  const leaving = nodesToStop(site, turn);
  const question = JSON.stringify([turn.phase, leaving, site.cluster.status?.ceph?.lastChecked]);
  return recently(kube, { topic: site.title, question, now: turn.now, reuseMs: REUSE_MS }, async () => {
    try {
      const [status, objections] = await Promise.all([toolbox.status(), askToStop(toolbox, site, leaving)]);
      return { status, objections };
    } catch (error) {
      return { error };
    }
  });
}
