import { describe, expect, it } from "vitest";
import type { Aim } from "../scenario";
import { playCleanly, SMALL, UPGRADE } from "./rig";

describe("with entries missing from the journal", () => {
  it("rolls back from the stack's outputs", async () => {
    const { node } = await playCleanly({
      wishes: [UPGRADE, { operation: "rollback" }],
      faults: [{ kind: "journal is deleted", entries: "all", at: { from: "update", nth: 1 } }],
    });
    expect(node.boots).toEqual(["v1.13.7", "v1.13.8", "v1.13.7"]);
  });

  it("keeps a run whose entries are deleted just as it ends", async () => {
    const { node } = await playCleanly({
      wishes: [UPGRADE, { operation: "rollback" }],
      faults: [{ kind: "journal is deleted", entries: "all", at: { from: "uncordon", call: "write lease" } }],
    });
    expect(node.running.version).toBe("v1.13.7");
  });

  it("does not install over the image that a lost attempt's installer has written meanwhile", async () => {
    const { node } = await playCleanly({
      faults: [
        { kind: "journal is deleted", entries: "all", at: { from: "install" } },
        { kind: "process is suspended", seconds: 1, meanwhile: "same stack", at: { from: "fault" } },
        { kind: "operator cordons", node: "w-2", seconds: 10, at: { from: "pull", nth: 2 } },
      ],
    });
    expect(node.slots.map(({ version }) => version)).toEqual(["v1.13.7", "v1.13.8"]);
  });

  it("finishes the node of a killed run, and lifts its cordon, fence and Lease", async () => {
    const { statuses } = await playCleanly({
      cluster: { ...SMALL, workloads: [{ name: "writer", kind: "Deployment", replicas: 1, fenced: true }] },
      faults: [
        { kind: "process is killed", at: { from: "uncordon" } },
        { kind: "journal is deleted", entries: "run", at: { from: "fault" } },
      ],
    });
    expect(statuses).toEqual(["interrupted", "succeeded"]);
  });
});

describe("the way back", () => {
  it("leads to the last release that worked, after two that did not", async () => {
    const { node, statuses } = await playCleanly({
      cluster: { ...SMALL, flaws: { "v1.13.8": "unhealthy service", "v1.13.9": "unhealthy service" } },
      wishes: [
        { ...UPGRADE, abandoned: true },
        { operation: "upgrade", version: "v1.13.9", abandoned: true },
        { operation: "rollback" },
      ],
    });
    expect(node.boots).toEqual(["v1.13.7", "v1.13.8", "v1.13.9", "v1.13.7"]);
    expect(statuses.at(-1)).toBe("succeeded");
  });

  it.each([false, true])("does not cost the running image while another awaits its boot, GRUB: %s", async (grub) => {
    const { node, log } = await playCleanly({
      cluster: { ...SMALL, grub },
      wishes: [
        { ...UPGRADE, abandoned: true },
        { operation: "upgrade", version: "v1.13.9", abandoned: true },
        { operation: "rollback" },
      ],
      faults: [
        { kind: "process is killed", at: { from: "uncordon", side: "after" } },
        { kind: "Lease is deleted", at: { from: "install", nth: 1 } },
      ],
    });
    expect(log).toMatch(/starts: rollback.*w-1 boots v1.13.8.*w-1 boots v1.13.7/s);
    expect(node.cordonedBy).toBeUndefined();
  });

  it("leads to a release that ran well, though its installer now fails", async () => {
    const { node } = await playCleanly({
      cluster: { ...SMALL, staged: "v1.13.8", flaws: { "v1.13.8": "installer fails" } },
      wishes: [UPGRADE, { operation: "upgrade", version: "v1.13.9" }, { operation: "rollback" }],
    });
    expect(node.boots).toEqual(["v1.13.7", "v1.13.8", "v1.13.9", "v1.13.8"]);
  });

  it("is not overwritten while an image that no record knows of awaits its boot", async () => {
    const { said } = await playCleanly({ cluster: { ...SMALL, staged: "v1.13.9" } });
    expect(said[0]).toContain("its next boot would run v1.13.9, so an install would delete the running image");
  });
});

describe("a run that wakes after another has taken over", () => {
  it("evicts nothing more", async () => {
    const { log, statuses } = await playCleanly({
      cluster: {
        ...SMALL,
        workloads: [{ name: "web", kind: "StatefulSet", replicas: 2, prefers: "w-1" }],
      },
      // It wakes before the other has evicted the second pod.
      faults: [
        { kind: "process is suspended", seconds: 6, meanwhile: "same stack", at: { from: "evict", side: "after" } },
      ],
    });
    expect(log.match(/update 1: POST .*eviction/g)).toHaveLength(1);
    expect(statuses.slice(0, 2)).toEqual(["failed", "succeeded"]);
  });

  it("writes nothing to the journal", async () => {
    const { log } = await playCleanly({
      faults: [{ kind: "process is suspended", seconds: 40, meanwhile: "same stack", at: { from: "install" } }],
    });
    expect(log).toContain("update 2 ends: succeeded");
    expect(log).not.toMatch(/update 2 starts.*update 1: /s);
  });

  it.each<[string, Aim, RegExp]>([
    ["a write", { from: "install", call: "read lease" }, /FAULT before GET \S+leases/],
    ["a pull", { from: "snapshot", call: "write lease", side: "after" }, /FAULT after PATCH \S+leases/],
  ])("does not trust an answer about the Lease that it slept on, before %s", async (_, at, struck) => {
    const { log } = await playCleanly({
      faults: [{ kind: "process is suspended", seconds: 60, meanwhile: "same stack", at }],
    });
    expect(log).toMatch(struck);
    expect(log).toContain("update 2 ends: succeeded");
    expect(log).not.toMatch(/update 2 starts.*update 1: /s);
  });

  it("keeps the other's run in the outputs, though it has nothing left to do itself", async () => {
    const { statuses } = await playCleanly({
      faults: [
        {
          kind: "process is suspended",
          seconds: 60,
          meanwhile: "same stack",
          at: { from: "update", call: "read lease" },
        },
      ],
    });
    expect(statuses).toEqual(["succeeded", "succeeded"]);
  });
});

describe("a run that has done its work", () => {
  it("and then died with the Lease keeps another stack from reporting success", async () => {
    const { statuses, said } = await playCleanly({
      faults: [
        { kind: "process is killed", at: { from: "uncordon", call: "read lease" } },
        { kind: "second stack runs", at: { from: "uncordon" } },
      ],
    });
    expect(statuses).toEqual(["interrupted", "failed", "succeeded"]);
    expect(said[1]).toMatch(/no work can be planned.*the Lease is held by/s);
  });

  it("does not report success while its Lease is left", async () => {
    const { statuses, said } = await playCleanly({
      faults: [{ kind: "API is down", seconds: 200, at: { from: "uncordon", call: "write lease" } }],
    });
    expect(said[0]).toContain("the work is done, but the Lease could not be given up");
    expect(statuses.at(-1)).toBe("succeeded");
  });
});

it("pulls no image once the Lease has gone", async () => {
  const { log } = await playCleanly({ faults: [{ kind: "Lease is deleted", at: { from: "snapshot" } }] });
  expect(log).not.toContain("update 1: pull");
});
