import { findKuredLock, isOurs, type KuredLock } from "../../cluster/addons/kured";
import { ACTIVE_PHASES, FINISHED_PHASES, TUPPR, tupprKinds, UPGRADING_LABEL } from "../../cluster/addons/tuppr";
import { daemonSets, type ItemOf, type KubeNode, nameOf, nodes } from "../../cluster/kube/kinds";
import { formatDuration } from "../../cluster/util/text";
import { type Finding, type Gate, blockOrWait, type GateContext } from "../framework/gate";

interface Upgrade {
  title: string;
  status: ItemOf<typeof tupprKinds.TalosUpgrade>["status"];
}

interface Facts {
  nodes: KubeNode[];
  kured?: KuredLock;
  upgrades: Upgrade[];
}

export const rivalsGate: Gate<Facts> = {
  name: "rivals",
  phases: ["pre"],
  guardsReboot: true,
  reads: [nodes, daemonSets, ...Object.values(tupprKinds)],

  async read(view) {
    const listing = Promise.all(
      Object.entries(tupprKinds).map(async ([name, tupprKind]) =>
        ((await view.listIfServed(tupprKind)) ?? []).map((item) => ({
          title: `tuppr's ${name} ${nameOf(item)}`,
          status: item.status,
        })),
      ),
    );
    const [upgrades, sets, all] = await Promise.all([listing, view.list(daemonSets), view.list(nodes)]);
    return { nodes: all, kured: findKuredLock(sets), upgrades: upgrades.flat() };
  },

  judge({ nodes, kured, upgrades }, context) {
    const labelled = nodes.filter(({ metadata }) => UPGRADING_LABEL in metadata.labels);
    return [
      ...(kured ? judgeKured(kured, nodes, context) : []),
      ...upgrades.flatMap((upgrade) => judgeTuppr(upgrade, context)),
      ...labelled.map(({ metadata: { name: node } }) => ({
        verdict: blockOrWait(context),
        node,
        found: `tuppr has labelled ${node} as being upgraded`,
        fix: `Let it finish. If tuppr is gone, run kubectl label node ${node} ${UPGRADING_LABEL}-`,
      })),
    ];
  },
};

function judgeKured(lock: KuredLock, nodes: KubeNode[], context: GateContext): Finding[] {
  const { namespace, name } = lock.daemonSet.metadata;
  const release = `kubectl -n ${namespace} annotate daemonset ${name} ${lock.annotation}-`;
  const findings = lock
    .holders(context.now)
    .filter((holder) => !isOurs(holder))
    .map(({ nodeID, created }): Finding => {
      const held = `kured's lock has been held${age(created, context)} by`;
      if (nodes.some(({ metadata }) => metadata.name === nodeID)) {
        return {
          verdict: blockOrWait(context),
          found: `${held} ${nodeID}`,
          fix: "Run again when kured has finished with it.",
        };
      }
      const holder = nodeID ? `"${nodeID}", which is not a node, or no longer exists` : "an unknown holder";
      return { verdict: "block", found: `${held} ${holder}`, fix: `If nobody needs it, run ${release}` };
    });
  if (lock.isConcurrencyKnown) return findings;
  const found = "kured's concurrency is not written in its DaemonSet, so Paceline cannot fill every slot of its lock";
  return [
    ...findings,
    {
      verdict: "block",
      found,
      fix: "Give kured --concurrency, or KURED_CONCURRENCY if it has that, as a plain number.",
    },
  ];
}

function judgeTuppr({ title, status: { phase, startedAt } }: Upgrade, context: GateContext): Finding[] {
  if (FINISHED_PHASES.includes(phase)) return [];
  if (!ACTIVE_PHASES.includes(phase)) {
    const found = `${title} is waiting (${phase}), and could start during this run`;
    return [{ verdict: "warn", found, fix: `Suspend it with the annotation ${TUPPR}/suspend, or delete it.` }];
  }
  const found = `${title} has been running${age(startedAt ? new Date(startedAt) : undefined, context)} (${phase})`;
  return [{ verdict: blockOrWait(context), found, fix: "Let it finish, or delete it." }];
}

function age(since: Date | undefined, { now }: GateContext): string {
  return since ? ` for ${formatDuration(Math.max(0, now.getTime() - since.getTime()))}` : "";
}
