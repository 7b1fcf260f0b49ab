import { describe, expect, it } from "vitest";
import { specOf } from "../cluster/machine-config";
import type { ConfigSpec, Wish } from "../scenario";
import { playCleanly, SMALL } from "./rig";

const apply = (config: ConfigSpec, more = {}): Wish => ({ operation: "config", config, ...more });
const converge = (version: string, config: ConfigSpec, more = {}): Wish => ({
  operation: "converge",
  version,
  config,
  ...more,
});
const ROLLBACK: Wish = { operation: "rollback" };
const BOTH = { sysctl: 1, file: 1 };
const applies = (log: string) => log.match(/(?<=\d: )applyConfig \S+/g) ?? [];

describe("a config", () => {
  it("that needs no reboot goes on although nothing could be drained, even to the only control-plane node", async () => {
    const { statuses, log, world } = await playCleanly({
      cluster: { ...SMALL, workloads: [{ name: "web", kind: "Pod", replicas: 1, prefers: "w-1" }] },
      nodes: ["w-1", "cp-1"],
      wishes: [apply({ sysctl: 1 })],
    });
    expect(statuses).toEqual(["succeeded"]);
    expect(log).not.toMatch(/boots|PATCH \/api\/v1\/nodes/);
    expect(new Set(world.store.list("events").map(({ reason }) => reason.replace("Paceline", "")))).toEqual(
      new Set(["Preflight", "Apply", "Recover", "Finished"]),
    );
  });

  it("with both kinds is tried, confirmed and staged, and costs one reboot", async () => {
    const { node, log, said } = await playCleanly({ wishes: [apply(BOTH), apply(BOTH)] });
    expect([applies(log).length, node.boots.length]).toEqual([3, 2]);
    expect(said[0]).toMatch(
      /at once, on trial:\n +machine.sysctls.vm.nr_hugepages: 0 -> 1\n +at its reboot:\n +machine.files: changed/,
    );
    expect(said[0]).toContain("machine.files cannot undo itself");
    expect(said[1]).toContain("config: nothing to do");
  });

  it("that cuts its node off is undone there, and reaches no other", async () => {
    const { node, log, said } = await playCleanly({
      nodes: ["w-1", "w-2"],
      wishes: [apply({ cutsOff: true, file: 1 })],
    });
    expect(applies(log)).toEqual(["applyConfig w-1"]);
    expect(node.config.active).toBe(node.config.first);
    expect(said[0]).toMatch(/Talos has restored the one before.*on a new connection.*in service, not changed/s);
  });

  it.each(["try", "confirm", "stage", "reboot"] as const)(
    "is finished after a kill on either side of its %s",
    async (from) => {
      for (const side of ["before", "after"] as const) {
        const { node, statuses } = await playCleanly({
          wishes: [apply(BOTH)],
          faults: [{ kind: "process is killed", at: { from, side } }],
        });
        expect([statuses, node.boots.length]).toEqual([["interrupted", "succeeded"], 2]);
      }
    },
  );

  it("is not tried again while an earlier trial lasts", async () => {
    const { statuses, log } = await playCleanly({
      wishes: [apply({ sysctl: 1 }, { abandoned: true }), apply({ sysctl: 2 })],
      faults: [{ kind: "process is killed", at: { from: "try", side: "after" } }],
    });
    expect(statuses).toEqual(["interrupted", "succeeded"]);
    expect(log).toMatch(/w-1 ends its trial.*update 2: applyConfig/s);
  });

  it("is not sent twice when the reply to its trial is lost", async () => {
    const { log, statuses } = await playCleanly({
      wishes: [apply({ sysctl: 1 })],
      faults: [{ kind: "call fails", seconds: 0, at: { from: "try", side: "after" } }],
    });
    expect([statuses, applies(log).length]).toEqual([["succeeded"], 2]);
  });

  it("does not replace one that has changed since it was read", async () => {
    const { node, said } = await playCleanly({
      wishes: [
        { operation: "upgrade", version: "v1.14.0" },
        apply({ sysctl: 1 }, { abandoned: true }),
        { operation: "defrag" },
      ],
      faults: [{ kind: "machine config is edited", at: { from: "snapshot", nth: 1, call: "journal", skip: 2 } }],
    });
    expect(said[1]).toContain("has just been changed");
    expect(specOf(node.config.active)).toMatchObject({ newKind: true, sysctl: 0 });
  });
});

describe("a rollback", () => {
  it("restores the config and leaves the upgrade before it, however often it is run", async () => {
    const { node, said } = await playCleanly({
      wishes: [{ operation: "upgrade", version: "v1.13.8" }, apply(BOTH), ROLLBACK, { ...ROLLBACK }],
    });
    expect([node.running.version, node.config.fileAtBoot, specOf(node.config.active).sysctl]).toEqual([
      "v1.13.8",
      0,
      0,
    ]);
    expect(said[3]).toContain("rollback: nothing to do");
  });

  it("restores the image and the config of a converge in one reboot", async () => {
    const { node, updates } = await playCleanly({ wishes: [converge("v1.14.0", BOTH), ROLLBACK] });
    expect(JSON.stringify(updates[1].process.stack.outputs)).toMatch(/restored with the version[^(]+\(machineConfig\)/);
    expect(node.boots).toEqual(["v1.13.7", "v1.14.0", "v1.13.7"]);
  });

  it("undoes an upgrade that never worked, although a config came after it", async () => {
    const { node } = await playCleanly({
      cluster: { ...SMALL, flaws: { "v1.13.9": "boot never finishes" } },
      wishes: [converge("v1.13.9", {}, { abandoned: true }), apply(BOTH, { abandoned: true }), ROLLBACK],
    });
    expect([node.running.version, node.config.fileAtBoot]).toEqual(["v1.13.7", 0]);
  });

  it("is not undone by the next run of the same config", async () => {
    const { said } = await playCleanly({ wishes: [apply({ sysctl: 1 }), ROLLBACK, apply({ sysctl: 1 })] });
    expect(said[2]).toContain("rolled w-1 back from this very config");
  });
});

describe("a converge", () => {
  it("applies a config that only the new release can load after the upgrade, as a run of its own", async () => {
    const { updates, said } = await playCleanly({ wishes: [converge("v1.14.0", { newKind: true })] });
    expect(said[0]).toMatch(/in 2 hops.*hop 1: upgrade.*hop 2: config/s);
    expect(updates[0].process.stack.outputs.runs.map((run) => run.converge.hop)).toEqual(["talos-v1.14.0", "config"]);
  });

  it.each([
    [1, BOTH],
    [2, { newKind: true }],
  ])("records that %i of its hops have work", async (hops, config) => {
    const { updates } = await playCleanly({ wishes: [converge("v1.14.0", config)] });
    expect(updates[0].process.stack.outputs.runs.map((run) => run.converge.hops)).toEqual(Array(hops).fill(hops));
  });

  it.each([
    ["shares its reboot", BOTH],
    ["follows it", { ...BOTH, newKind: true }],
  ])("whose config %s goes on under the same approval after any kill, with no false alarm", async (_, config) => {
    const { said } = await playCleanly({ wishes: [converge("v1.14.0", config)] });
    const [, approve] = /plan digest: (\w+)/.exec(said[0]);
    for (const from of ["try", "confirm", "cordon", "stage", "install", "reboot", "uncordon"] as const) {
      for (const side of ["before", "after"] as const) {
        const resumed = await playCleanly({
          wishes: [converge("v1.14.0", config, { approve })],
          faults: [{ kind: "process is killed", at: { from, side } }],
        });
        expect(resumed.statuses, resumed.said[1]).toEqual(["interrupted", "succeeded"]);
        expect(resumed.said[1]).not.toMatch(/finishes an earlier run|has not been seen to work/);
      }
    }
  });

  it("does not begin with a config that its last release cannot load", async () => {
    const { node, said } = await playCleanly({ wishes: [converge("v1.13.9", { newKind: true })] });
    expect(said[0]).toContain("Talos v1.13.9 refuses");
    expect(node.boots).toHaveLength(1);
  });

  it("leaves nothing staged on a node that goes back into service", async () => {
    const { node, said } = await playCleanly({
      cluster: { ...SMALL, flaws: { "v1.13.9": "installer fails" } },
      wishes: [converge("v1.13.9", BOTH)],
    });
    expect(said[0]).toContain("in service, has the part of its config that needs no reboot");
    expect(specOf(node.config.onDisk)).toMatchObject({ sysctl: 1, file: 0 });
  });
});

it("an operation names the nodes, the version and the config that it passes over", async () => {
  const { said } = await playCleanly({ wishes: [{ operation: "reboot", version: "v1.13.8" }, apply({ sysctl: 1 })] });
  expect(said[0]).toMatch(
    /w-1: drift: v1.13.7 -> v1.13.8 is passed over, since the operation is reboot\n +fix: pulumi config rm paceline:operation/,
  );
  expect(said[0]).toContain("machine configs: not compared");
  expect(said[1]).toMatch(
    /cp-1, w-2: drift: its machine config differs in machine.sysctls.vm.nr_hugepages, but paceline:nodes leaves it out/,
  );
});
