import { describe, expect, it } from "vitest";
import type { WorkloadSpec } from "../scenario";
import { playCleanly, SMALL, THREE, UPGRADE } from "./rig";

const db: WorkloadSpec = { name: "db", kind: "Deployment", replicas: 2, budget: { minAvailable: 1 }, prefers: "w-1" };
const writer: WorkloadSpec = { name: "writer", kind: "Deployment", replicas: 1, fenced: true, stopSeconds: 8 };

describe("the last look before a node goes down", () => {
  it.each([0, 1, 2])("is repeated after waiting out an API that is lost at renewal %i of the Lease", async (skip) => {
    const { log, node } = await playCleanly({
      cluster: { ...THREE, failoverSeconds: 30 },
      nodes: ["cp-2"],
      faults: [{ kind: "node dies", node: "cp-1", seconds: 60, at: { from: "install", call: "write lease", skip } }],
    });
    expect(log).toMatch(/cp-1 boots.*reboot cp-2/s);
    expect(node.running.version).toBe("v1.13.8");
  });

  it.each([0, 1, 2])("is repeated if renewal %i of the Lease is slow, and a member stops meanwhile", async (skip) => {
    const { log, statuses } = await playCleanly({
      cluster: THREE,
      nodes: ["cp-2"],
      faults: [
        { kind: "call is slow", seconds: 9, at: { from: "install", call: "write lease", skip } },
        { kind: "member dies", node: "cp-3", seconds: 60, at: { from: "fault" } },
      ],
    });
    expect(log).toContain("reboot cp-2");
    expect(statuses).toEqual(["succeeded"]);
  });

  it("waits for an etcd member that has stopped since the drain, on a node that is still Ready", async () => {
    const { log, statuses } = await playCleanly({
      cluster: THREE,
      nodes: ["cp-2"],
      faults: [{ kind: "member dies", node: "cp-3", seconds: 60, at: { from: "install" } }],
    });
    expect(log).toContain("reboot cp-2");
    expect(statuses).toEqual(["succeeded"]);
  });

  it("stops for pods that tolerate the cordon and come back, and returns the node to service", async () => {
    const { node, said } = await playCleanly({
      cluster: { ...SMALL, workloads: [{ ...db, tolerates: "everything" }] },
    });
    expect(said[0]).toMatch(/keep coming back to the cordoned w-1.*db\/db-/);
    expect(node).toMatchObject({ boots: ["v1.13.7"], cordonedBy: undefined });
  });

  it("drains pods that arrived during the install", async () => {
    const { log, statuses } = await playCleanly({
      cluster: { ...SMALL, workloads: [db] },
      faults: [
        { kind: "operator uncordons", cordonsAgainAfter: 2, at: { from: "install" } },
        { kind: "operator restarts", workload: "db", at: { from: "fault" } },
      ],
    });
    expect(log).toMatch(/upgrade w-1.*is bound to w-1.*eviction(?!\?).*reboot w-1/s);
    expect(statuses).toEqual(["succeeded"]);
  });

  it("waits for another node that was cordoned during the install", async () => {
    const { statuses } = await playCleanly({
      faults: [{ kind: "operator cordons", node: "w-2", seconds: 40, at: { from: "install" } }],
    });
    expect(statuses).toEqual(["succeeded"]);
  });

  it("waits for another node that has restarted, though Kubernetes still calls it Ready", async () => {
    const { statuses } = await playCleanly({
      cluster: { ...SMALL, bootSeconds: 20 },
      faults: [{ kind: "node dies", node: "w-2", seconds: 1, at: { from: "install" } }],
    });
    expect(statuses).toEqual(["succeeded"]);
  });
});

describe("a call to a node that is slow to reach", () => {
  it("is cleared again before it is sent", async () => {
    const { log } = await playCleanly({
      cluster: THREE,
      nodes: ["cp-2"],
      faults: [
        { kind: "process is suspended", seconds: 12, at: { from: "install", call: "version", side: "after" } },
        { kind: "node dies", node: "cp-3", seconds: 40, at: { from: "fault", side: "after" } },
      ],
    });
    expect(log).toMatch(/cp-3 boots.*reboot cp-2/s);
  });

  it("does not install once the Lease has gone during the download", async () => {
    const { log } = await playCleanly({
      faults: [
        { kind: "images are collected", at: { from: "cordon" } },
        { kind: "Lease is deleted", at: { from: "cordon", call: "pull" } },
      ],
    });
    expect(log).not.toContain("update 1: upgrade");
  });
});

describe("what changes while a fenced writer stops", () => {
  it("waits for a backup that has begun", async () => {
    const { statuses, log } = await playCleanly({
      cluster: { ...SMALL, workloads: [writer], velero: "w-1" },
      faults: [{ kind: "backup runs", seconds: 30, at: { from: "scale" } }],
    });
    expect(log).toMatch(/velero-0\/eviction(?!\?)/);
    expect(statuses).toEqual(["succeeded"]);
  });

  it("stops for a pod with no controller, and names it", async () => {
    const { said } = await playCleanly({
      cluster: { ...SMALL, workloads: [writer] },
      faults: [{ kind: "bare pod runs", seconds: 60, at: { from: "scale" } }],
    });
    expect(said[0]).toContain("pod default/debug-1 has no controller");
  });
});

it("looks again before the next eviction if the last one took long", async () => {
  const { log, said } = await playCleanly({
    cluster: { ...SMALL, workloads: [{ name: "web", kind: "Deployment", replicas: 2, prefers: "w-1" }] },
    faults: [
      { kind: "process is suspended", seconds: 12, at: { from: "evict", side: "after" } },
      { kind: "operator uncordons", at: { from: "fault", side: "after" } },
    ],
  });
  expect(said[0]).toContain("someone has uncordoned w-1");
  expect(log.match(/update 1: POST .*eviction/g)).toHaveLength(1);
});

it("does not keep one workload's eviction waiting for another's", async () => {
  const { log } = await playCleanly({
    cluster: {
      ...SMALL,
      workloads: ["web", "db"].map((name) => ({ name, kind: "StatefulSet", replicas: 1, prefers: "w-1" })),
    },
    faults: [{ kind: "call is slow", seconds: 1, at: { from: "evict", side: "after" } }],
  });
  const [first = NaN, second = NaN] = [...log.matchAll(/([\d.]+) +update 1: POST .*eviction$/gm)].map(([, at]) => +at!);
  expect(second - first).toBeLessThan(1);
});

it("stops no fenced writer while another node is dead, though Kubernetes still calls it Ready", async () => {
  const { log } = await playCleanly({
    cluster: { ...SMALL, workloads: [{ ...writer, prefers: "w-1" }] },
    faults: [{ kind: "node dies", node: "w-2", seconds: 30, at: { from: "pull", call: "event", skip: 1 } }],
  });
  expect(log.split("w-2 boots")[0]).not.toMatch(/PATCH .*deployments/);
  expect(log).toMatch(/PATCH .*deployments/);
});

it("hands over no etcd leadership while another node is dead, though Kubernetes still calls it Ready", async () => {
  const { log } = await playCleanly({
    cluster: THREE,
    nodes: ["cp-1"],
    faults: [{ kind: "node dies", node: "w-1", seconds: 30, at: { from: "cordon", side: "after" } }],
  });
  expect(log).toMatch(/w-1 boots.*forfeit/is);
});

it("stages no config on a worker that someone has uncordoned at the end of its drain", async () => {
  const { log, said } = await playCleanly({
    cluster: { ...SMALL, workloads: [{ name: "web", kind: "Deployment", replicas: 1, prefers: "w-1" }] },
    wishes: [{ operation: "config", config: { file: 1 } }],
    faults: [{ kind: "operator uncordons", at: { from: "evict", call: "event" } }],
  });
  expect(said[0]).toContain("someone has uncordoned w-1");
  expect(log.match(/update \d: applyConfig/g)).toEqual(["update 2: applyConfig"]);
});

it("waits for a running backup before it goes on with an earlier run's drain", async () => {
  const { statuses } = await playCleanly({
    cluster: { ...SMALL, velero: "w-1" },
    faults: [
      { kind: "backup runs", seconds: 30, at: { from: "cordon" } },
      { kind: "process is killed", at: { from: "cordon", side: "after" } },
    ],
  });
  expect(statuses).toEqual(["interrupted", "succeeded"]);
});

describe("a cordon", () => {
  it("is not set again for a trial volume that a restart of the node cut short", async () => {
    const { log, said, statuses } = await playCleanly({
      cluster: { ...SMALL, storage: true },
      faults: [{ kind: "node dies", seconds: 60, at: { from: "uncordon" } }],
    });
    expect(said[0]).toContain("it rebooted again by itself");
    expect(log.match(/update 1: PATCH \/api\/v1\/nodes/g)).toHaveLength(2);
    expect(statuses.at(-1)).toBe("succeeded");
  });

  it("is not set again for a trial volume that could not be made, while another node is out", async () => {
    const { statuses } = await playCleanly({
      cluster: { ...SMALL, storage: true },
      faults: [
        { kind: "call fails", seconds: 100, at: { from: "trial volume" } },
        { kind: "operator cordons", node: "w-2", seconds: 300, at: { from: "fault" } },
      ],
    });
    expect([statuses[0], statuses.at(-1)]).toEqual(["failed", "succeeded"]);
  });

  it("stays if the operator has lifted ours and set their own", async () => {
    const { node, statuses } = await playCleanly({
      faults: [{ kind: "operator uncordons", cordonsAgainAfter: 1, at: { from: "reboot", side: "after" } }],
    });
    expect(statuses).toEqual(["succeeded"]);
    expect(node.running.version).toBe("v1.13.8");
  });
});

describe("outside a maintenance window", () => {
  it("leaves an unfinished node alone if it is in service", async () => {
    const { statuses } = await playCleanly({
      wishes: [
        { ...UPGRADE, abandoned: true },
        { operation: "upgrade", version: "v1.13.9", outsideWindow: true },
      ],
      faults: [{ kind: "process is killed", at: { from: "uncordon", side: "after" } }],
    });
    expect(statuses).toEqual(["interrupted", "paused", "succeeded"]);
  });

  it("pulls no image if the window closes during the snapshot", async () => {
    const { statuses } = await playCleanly({ faults: [{ kind: "window closes", at: { from: "snapshot" } }] });
    expect(statuses).toEqual(["paused", "succeeded"]);
  });

  it("pauses in Begin, and so before any hook, if the window closes during the last pull", async () => {
    const { statuses, log } = await playCleanly({
      faults: [{ kind: "window closes", at: { from: "pull", side: "after" } }],
    });
    expect(statuses).toEqual(["paused", "succeeded"]);
    // The run's record, and none for a node.
    expect(log.match(/update 1: POST .*configmaps/g)).toHaveLength(1);
  });

  it("raises no second fence if the window closes while the first writer stops", async () => {
    const { statuses, log } = await playCleanly({
      cluster: {
        ...SMALL,
        workloads: [
          { name: "web", kind: "Deployment", replicas: 1, finalizerSeconds: 10, fenced: true },
          { name: "db", kind: "Deployment", replicas: 1, fenced: true },
        ],
      },
      faults: [{ kind: "window closes", at: { from: "scale", side: "after" } }],
    });
    expect(statuses).toEqual(["paused", "succeeded"]);
    expect(log).not.toMatch(/update 1: PATCH .*deployments\/db/);
  });

  it("sets no cordon if the window closes while the only writer stops", async () => {
    const { statuses, log } = await playCleanly({
      cluster: { ...SMALL, workloads: [writer] },
      faults: [{ kind: "window closes", at: { from: "scale", side: "after" } }],
    });
    expect(statuses).toEqual(["paused", "succeeded"]);
    expect(log).not.toContain("update 1: PATCH /api/v1/nodes");
  });

  it("takes no snapshot and pulls no image", async () => {
    const { statuses, log } = await playCleanly({ wishes: [{ ...UPGRADE, outsideWindow: true }] });
    expect(statuses).toEqual(["paused", "succeeded"]);
    expect(log).not.toMatch(/update 1: (etcdSnapshot|pull)/);
  });
});
