// Asks the cluster what a drain would do: whether each pod can be evicted, made again and placed.
import { controllerOf, nodes, pdbs, persistentVolumes, pods, pvcs, statefulSets } from "../../cluster/kube/kinds";
import { podsInDetail, statefulSetsInDetail, volumesInDetail } from "../../cluster/kube/pod-specs";
import { groupBy } from "../../cluster/util/collections";
import { listSome } from "../../cluster/util/text";
import { isSteady, nameOfWorkload } from "../drain/workloads";
import { recently } from "../framework/cache";
import { ClusterView } from "../framework/cluster-view";
import { blockOrWait, type Finding, type Gate, type GateContext } from "../framework/gate";
import { traitsOf } from "../framework/operations";
import { lacksOptIn } from "../framework/opt-in";
import { when } from "../framework/permissions";
import { subjectNames, takesDown } from "../framework/targets";
import { judgeClosingBudgets } from "./closing-budgets";
import { ENDS, type Effect, type Outlook, outlookOf } from "./outlook";
import { REHEARSAL_RULES, SECRET_RULES } from "./permissions";
import type { Problem } from "./problem";
import { type Facts, readRehearsal } from "./read";

/** A roll polls its gates, and may do so for as long as a rebuild takes. */
const REUSE_MS = 3_000;

const UNCHECKED = {
  rehearsal: "rehearse the drain, so a pod that cannot be evicted or made again may go unnoticed",
  secrets: "look up Secrets, so a pod whose Secret has gone may go unnoticed",
};

interface Rehearsal {
  outlooks: Map<string, Outlook>;
  /** By node. */
  closing: Map<string, Problem[]>;
  lacking: Facts["lacking"];
}

export const rehearsalGate: Gate<Rehearsal> = {
  name: "drainRehearsal",
  phases: ["pre"],
  reads: [nodes, pods, pdbs, pvcs, persistentVolumes, statefulSets],
  details: [podsInDetail, volumesInDetail, statefulSetsInDetail],
  permissions: ({ optIn }) => [...when(optIn?.rehearsal, ...REHEARSAL_RULES), ...when(optIn?.secrets, ...SECRET_RULES)],

  async read(view, context) {
    // A dead node's pods are down already.
    if (!takesDown(context) || traitsOf(context).nodeIsDead) return undefined;
    const names = [...subjectNames(context)];
    const rehearse = async (from: ClusterView): Promise<Rehearsal> => {
      const facts = await readRehearsal(from, context);
      const outlooks = new Map(names.map((name) => [name, outlookOf(facts, name, context)]));
      return { outlooks, closing: judgeClosingBudgets(facts, outlooks, context), lacking: facts.lacking };
    };
    if (context.survey) return rehearse(view);
    // On lists of its own, which the roll then need not keep watching.
    const request = { topic: "rehearsal", question: names.join(), now: context.now, reuseMs: REUSE_MS };
    return recently(view.cluster.kube, request, () => rehearse(new ClusterView(view.cluster)));
  },

  judge({ outlooks, closing, lacking }, context) {
    return [
      ...lacking.map((key) => lacksOptIn(key, UNCHECKED[key])),
      ...[...outlooks].flatMap(([node, { problems }]) =>
        findingsOf(node, [...problems, ...(closing.get(node) ?? [])], context),
      ),
    ];
  },

  describe({ outlooks }) {
    return [...outlooks].flatMap(([node, { effects }]) =>
      effects.length > 0 ? [`while ${node} is out:`, ...describeEffects(effects)] : [],
    );
  },
};

function findingsOf(node: string, problems: Problem[], context: GateContext): Finding[] {
  const judged = problems.map((problem) => ({ ...problem, verdict: verdictOn(problem, context) }));
  return [...groupBy(judged, ({ verdict, text }) => `${verdict} ${text}`).values()].map((same) => {
    const { verdict, text, fix, isLoss, losesData } = same[0]!;
    const names = [...new Set(same.map(({ pod }) => nameOfWorkload(pod)))];
    const orAccept =
      isLoss && !losesData && verdict !== "warn"
        ? `\nTo roll without it: paceline:ignoreWorkloads: [${names.join(", ")}]`
        : "";
    const who = names.length > 1 ? `each of ${listSome(names, 10)}` : names.join();
    return { verdict, node, found: `${who} ${text}`, fix: fix && fix + orAccept };
  });
}

function verdictOn({ pod, severity, isLoss, losesData }: Problem, context: GateContext): Finding["verdict"] {
  // What is wrong may be the doing of the node that this run is to mend.
  if (severity === "warn" || context.excused.length > 0 || traitsOf(context).isRollback) return "warn";
  // The roll waits for none of these to come back.
  const isUnawaited =
    !isSteady(pod, context.now) ||
    controllerOf(pod)?.kind === "Job" ||
    context.policy.ignoreWorkloads.includes(nameOfWorkload(pod));
  if (isLoss && !losesData && isUnawaited) return "warn";
  return severity === "hold" ? blockOrWait(context) : "block";
}

function describeEffects(effects: Effect[]): string[] {
  return [true, false].flatMap((isDown) =>
    ENDS.flatMap((end) => {
      const names = effects.filter((effect) => effect.isDown === isDown && effect.end === end).map((e) => e.workload);
      return names.length > 0 ? `  ${isDown ? "down" : "reduced"} ${end}: ${names.sort().join(", ")}` : [];
    }),
  );
}
