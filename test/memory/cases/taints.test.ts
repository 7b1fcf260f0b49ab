// The taint on the nodes that a run has still to drain, through whole updates.
import { expect, it } from "vitest";
import { taintedIn } from "../outcomes";
import type { Aim, Fault, Scenario } from "../scenario";
import { playCleanly, UPGRADE } from "./rig";

const WORKERS = ["w-1", "w-2", "w-3", "w-4"];
const WEB = { name: "web", kind: "Deployment", replicas: 8, budget: { maxUnavailable: 1 } } as const;
const cluster = { controlPlanes: 1, workers: 4, tainted: ["cp-1"], workloads: [WEB] };
const IN_FIRST_DRAIN: Aim = { from: "evict" };

const roll = (more: Partial<Scenario> = {}) => playCleanly({ cluster, nodes: WORKERS, ...more });
/** The next update has only a node that is not tainted to do, or nothing. */
const givenUp = (...faults: Fault[]) =>
  roll({
    faults,
    wishes: [
      { ...UPGRADE, abandoned: true },
      { ...UPGRADE, nodes: ["w-1"] },
    ],
  });

it("moves only the first node's pods twice", async () => {
  const { log, statuses } = await roll();
  expect(statuses).toEqual(["succeeded"]);
  expect(log.match(/\/eviction$/gm)).toHaveLength(WEB.replicas + WEB.replicas / WORKERS.length);
});

it.each<Fault>([
  { kind: "Ctrl-C", at: IN_FIRST_DRAIN },
  { kind: "Ctrl-C", at: { from: "taint", side: "after" } },
  { kind: "window closes", at: IN_FIRST_DRAIN },
  { kind: "node dies", seconds: 200, at: { from: "install" } },
])("is taken off by the update that meets %j", async (fault) => {
  const { log, statuses, said } = await givenUp(fault);
  expect(statuses[0]).not.toBe("succeeded");
  expect(log.match(/update 1: PATCH \S+\/nodes\/w-2$/gm)).toHaveLength(2);
  expect(said.join()).not.toContain("Paceline's taint");
});

it("is taken off after a kill by an update with nothing else to do, though the journal is gone", async () => {
  const at: Aim = { from: "taint", nth: 2, side: "after" };
  const { said, statuses, world } = await roll({
    faults: [
      { kind: "journal is deleted", entries: "all", at },
      { kind: "Lease is deleted", at },
      { kind: "process is killed", at },
    ],
    wishes: [
      { ...UPGRADE, abandoned: true },
      { ...UPGRADE, version: "v1.13.7" },
    ],
  });
  expect(statuses).toEqual(["interrupted", "succeeded"]);
  expect(said[1]).toMatch(/an earlier run left Paceline's taint on w-2, w-3, w-4.*kubectl taint nodes w-2 w-3 w-4 /s);
  expect(taintedIn(world)).toEqual([]);
});

it("is left by a run that has lost its Lease, which gives the command", async () => {
  const { said } = await givenUp({ kind: "Lease is deleted", at: IN_FIRST_DRAIN });
  expect(said[0]).toContain("kubectl taint nodes w-2 w-3 w-4 paceline.dev/pending-drain:PreferNoSchedule-");
});

it.each(["before", "after"] as const)("holds up no roll if its calls fail %s they land", async (side) => {
  const { statuses } = await roll({ faults: [{ kind: "call fails", seconds: 30, at: { from: "taint", side } }] });
  expect(statuses).toEqual(["succeeded"]);
});
