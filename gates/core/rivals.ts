import { z } from "zod";
import { daemonSets, type ItemOf, kind, type KubeNode, nameOf, nodes } from "../../cluster/kube/kinds";
import { findKuredLock, type KuredLock, OUR_KURED_ID } from "../../cluster/kured";
import { formatDuration } from "../../cluster/values";
import { type Finding, type Gate, holdUp, type Turn } from "../gate";

const TUPPR = "tuppr.home-operations.com";
const UPGRADING_LABEL = `${TUPPR}/upgrading`;
export const ACTIVE_PHASES = ["HealthChecking", "PreHook", "Draining", "Upgrading", "Rebooting", "PostHook"];
export const FINISHED_PHASES = ["Completed", "Failed"];

const status = z.object({ phase: z.string().default("Pending"), startedAt: z.string().nullish() }).prefault({});
export const tupprKinds = {
  TalosUpgrade: kind(`${TUPPR}/v1alpha1`, "talosupgrades", { status }),
  KubernetesUpgrade: kind(`${TUPPR}/v1alpha1`, "kubernetesupgrades", { status }),
};

interface Upgrade {
  title: string;
  status: ItemOf<typeof tupprKinds.TalosUpgrade>["status"];
}

interface Facts {
  nodes: KubeNode[];
  kured?: KuredLock;
  upgrades: Upgrade[];
}

export const rivals: Gate<Facts> = {
  name: "rivals",
  phases: ["pre"],
  guardsReboot: true,

  async read(look) {
    const upgrades = await Promise.all(
      Object.entries(tupprKinds).map(async ([name, tupprKind]) =>
        ((await look.listIfServed(tupprKind)) ?? []).map((item) => ({
          title: `tuppr's ${name} ${nameOf(item)}`,
          status: item.status,
        })),
      ),
    );
    const kured = findKuredLock(await look.list(daemonSets));
    return { nodes: await look.list(nodes), kured, upgrades: upgrades.flat() };
  },

  judge({ nodes, kured, upgrades }, turn) {
    const labelled = nodes.filter(({ metadata }) => UPGRADING_LABEL in metadata.labels);
    return [
      ...(kured ? judgeKured(kured, nodes, turn) : []),
      ...upgrades.flatMap((upgrade) => judgeTuppr(upgrade, turn)),
      ...labelled.map(({ metadata: { name: node } }) => ({
        verdict: holdUp(turn),
        node,
        found: `tuppr has labelled ${node} as being upgraded`,
        fix: `Let it finish. If tuppr is gone, run kubectl label node ${node} ${UPGRADING_LABEL}-`,
      })),
    ];
  },
};

function judgeKured(lock: KuredLock, nodes: KubeNode[], turn: Turn): Finding[] {
  const { namespace, name } = lock.daemonSet.metadata;
  const release = `kubectl -n ${namespace} annotate daemonset ${name} ${lock.annotation}-`;
  const findings = lock
    .holders(turn.now)
    .filter(({ nodeID }) => nodeID !== OUR_KURED_ID)
    .map(({ nodeID, created }): Finding => {
      const held = `kured's lock has been held${age(created, turn)} by`;
      if (nodes.some(({ metadata }) => metadata.name === nodeID)) {
        return { verdict: holdUp(turn), found: `${held} ${nodeID}`, fix: "Run again when kured has finished with it." };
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

function judgeTuppr({ title, status: { phase, startedAt } }: Upgrade, turn: Turn): Finding[] {
  if (FINISHED_PHASES.includes(phase)) return [];
  if (!ACTIVE_PHASES.includes(phase)) {
    const found = `${title} is waiting (${phase}), and could start during this run`;
    return [{ verdict: "warn", found, fix: `Suspend it with the annotation ${TUPPR}/suspend, or delete it.` }];
  }
  const found = `${title} has been running${age(startedAt ? new Date(startedAt) : undefined, turn)} (${phase})`;
  return [{ verdict: holdUp(turn), found, fix: "Let it finish, or delete it." }];
}

function age(since: Date | undefined, { now }: Turn): string {
  return since ? ` for ${formatDuration(Math.max(0, now.getTime() - since.getTime()))}` : "";
}
