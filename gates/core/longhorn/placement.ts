// Advice for the preview: nothing here makes a paced roll unsafe, but each thins the margin or drags it out.
import { formatDuration, groupBy, listSome } from "../../../cluster/values";
import type { Finding, Turn } from "../../gate";
import { count } from "../turn";
import { zoneOf } from "./healing";
import { holdsData, nodesOf, type Storage, type VolumeView } from "./storage";

export function judgePlacement(storage: Storage, turn: Turn): Finding[] {
  const spread = storage.volumes.filter((view) => holdsData(view) && nodesOf(view.replicas).size > 1);
  const confinedTo = (placeOf: (node: string) => string | undefined): [string, VolumeView[]][] => [
    ...groupBy(spread, ({ replicas }) => {
      const places = new Set([...nodesOf(replicas)].map(placeOf));
      return places.size === 1 ? [...places][0] : undefined;
    }),
  ];

  // A pool that is the whole cluster, like a single zone, leaves nowhere better to put a replica.
  const roles = new Map(turn.subjects.map(({ name, role }) => [name, role]));
  const isOnePool = roles.size >= storage.kubeNodes.size && new Set(roles.values()).size === 1;
  const zones = new Set([...storage.nodes.keys()].map((name) => zoneOf(storage, name)));
  return [
    ...(isOnePool ? [] : confinedTo((node) => roles.get(node))).map(([role, views]): Finding => {
      const pool = role === "worker" ? "workers" : "control-plane nodes";
      const fix = "Paceline waits for each rebuild. Keep a backup, or a replica outside that pool.";
      return { verdict: "warn", found: `the ${pool} being rolled hold every replica of ${named(views)}`, fix };
    }),
    ...(zones.size > 1 ? confinedTo((node) => zoneOf(storage, node) || undefined) : []).map(
      ([zone, views]): Finding => ({
        verdict: "warn",
        found: `zone ${zone} holds every replica of ${named(views)}`,
        fix: "Spread them with Longhorn's replica-auto-balance.",
      }),
    ),
  ];
}

export function judgeSettings({ settings, volumes }: Storage, downtime: number): Finding[] {
  if (volumes.length === 0) return [];
  const findings: Finding[] = [];
  if (Number(settings["concurrent-replica-rebuild-per-node-limit"]) === 0) {
    findings.push({
      verdict: "warn",
      found: "Longhorn rebuilds nothing, so the roll would stall after the first node with a replica",
      fix: "Set its concurrent-replica-rebuild-per-node-limit above 0.",
    });
  }
  const patience = Number(settings["replica-replenishment-wait-interval"]) * 1000;
  if (patience < downtime) {
    findings.push({
      verdict: "warn",
      found: `Longhorn copies whole replicas anew once their node has been away for ${formatDuration(patience)}`,
      fix: `Raise its replica-replenishment-wait-interval to ${Math.ceil(downtime / 1000)} or more for the roll.`,
    });
  }
  return findings;
}

function named(views: VolumeView[]): string {
  const names = views.map(({ name }) => name);
  return `${count(views.length, "volume")}: ${listSome(names, 3)}`;
}
