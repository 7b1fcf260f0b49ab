// The answers are in the form of golinstor's types. No real LINSTOR has been asked.
import { describe, expect, test } from "vitest";
import { linstorGate } from "../../../../gates/linstor/gate";
import { lines, pod, standIn } from "../../stand-ins/api";
import { policy } from "../../stand-ins/policy";

const labels = { "app.kubernetes.io/component": "linstor-controller" };
const controller = (more = {}) => pod("piraeus", "linstor-controller-1", "w-3", { labels, ...more });
const volume = {
  apiVersion: "v1",
  kind: "PersistentVolume",
  metadata: { name: "pvc-1" },
  spec: {
    claimRef: { namespace: "app", name: "data" },
    csi: { driver: "linstor.csi.linbit.com", volumeHandle: "pvc-1" },
  },
};
const on = (node_name, disk_state = "UpToDate", more = {}) => ({
  name: "pvc-1",
  node_name,
  layer_object: { type: "DRBD" },
  volumes: [{ state: disk_state ? { disk_state } : undefined }],
  ...more,
});
const tieBreaker = on("w-3", "Diskless", { flags: ["DISKLESS", "DRBD_DISKLESS", "TIE_BREAKER"] });
const split = { layer_object: { type: "DRBD", drbd: { connections: { "w-2": { message: "StandAlone" } } } } };
const declared = { policy: policy.parse({ outages: { volumes: ["app/data"] } }) };
const [preview, after] = [{ survey: true }, { phase: "post" }];

async function ask(resources, context, { objects = [controller(), volume], ...more } = {}) {
  const exec = () => ({ stdout: JSON.stringify([resources]) });
  return (await standIn(objects, { exec, ...more })).ask(linstorGate, context);
}

// prettier-ignore
test.each([
  ["two replicas in step", [on("w-1"), on("w-2"), tieBreaker], preview],
  ["the other replica in resync", [on("w-1"), on("w-2", "SyncTarget(41.50%)")], preview, /^wait w-1: LINSTOR volume app\/data has no up-to-date replica but on w-1/, /^wait w-2: .* SyncTarget/],
  ["its own replica in resync, once it is back", [on("w-1", "Inconsistent"), on("w-2")], after, /^wait w-1: .* is Inconsistent on w-1/],
  ["its satellite not yet back", [on("w-1", ""), on("w-2")], after, /^wait w-1: .* is Unknown/],
  ["the same before an excused node goes down", [on("w-1", ""), on("w-2")], { excused: ["w-1"] }],
  ["the other replica outdated", [on("w-1"), on("w-2", "Outdated")], preview, /^block w-1/, /^block w-2/],
  ["a disk that has failed", [on("w-2"), on("w-3", "Diskless")], preview, /^block w-3: .* is Diskless/],
  ["replicas that have split", [on("w-1", "UpToDate", split), on("w-2")], preview, /^block w-1: .* not connected to w-2/],
  ["the only replica", [on("w-1"), tieBreaker], preview, /^block w-1: .* no up-to-date replica/],
  ["the same, declared", [on("w-1")], declared, /^warn w-1/],
  ["the same, declared, and about to be wiped", [on("w-1")], { ...declared, operation: "rebuild" }, /^block w-1/],
  ["the only good replica, declared, and about to be wiped", [on("w-1"), on("w-2", "Outdated")], { ...declared, ...preview, operation: "rebuild" }, /^block w-1/, /^warn w-2/],
  ["the other replica with no volumes to report", [on("w-1"), on("w-2", "", { volumes: [] })], preview, /^block w-1/, /^block w-2: .* is Unknown/],
  ["the other replica parked", [on("w-1"), on("w-2")], { parked: ["w-2"] }, /^block w-1/],
  ["the tie-breaker parked", [on("w-1"), on("w-2"), tieBreaker], { parked: ["w-3"] }, /^block w-1: .* lose its quorum/],
  ["a volume without DRBD", [on("w-1", "Created", { layer_object: { type: "STORAGE" } })], preview],
  ["one that is being deleted", [on("w-1", "", { flags: ["DELETE"] })], preview],
])("%s", async (_name, resources, context, ...expected) => {
  expect(lines(await ask(resources, context))).toEqual(expected.map((pattern) => expect.stringMatching(pattern)));
});

test("a resync's progress prolongs the wait", async () => {
  expect(await ask([on("w-1", "SyncTarget(41.50%)"), on("w-2")], after)).toMatchObject([{ progress: { done: 41.5 } }]);
});

describe("the controller", () => {
  const homeless = {
    ...controller(),
    spec: {},
    status: { conditions: [{ type: "PodScheduled", status: "False", reason: "Unschedulable" }] },
  };

  test("is what makes the gate apply", async () =>
    expect(await ask([], preview, { objects: [volume] })).toBeUndefined());

  test.each([
    ["is not ready", { objects: [controller({ ready: false })] }],
    ["has no node", { objects: [homeless] }],
    ["fails", { exec: () => ({ exitCode: 20, stderr: "Unable to connect" }) }],
    ["answers with an error", { exec: () => ({ stdout: '[{"ret_code":-1}]' }) }],
  ])("is no pass when it %s", (_, more) => expect(ask([], preview, more)).rejects.toThrow(/linstor/i));

  test("is not waited for by the node that it waits for", async () => {
    expect(lines(await ask([], { excused: ["w-1"] }, { objects: [homeless] }))).toEqual([
      expect.stringMatching(/^warn/),
    ]);
  });

  test("is not asked without the permission, whose key is named", async () => {
    expect(await ask([on("w-1")], preview, { forbidden: ["pods/exec"] })).toMatchObject([
      { verdict: "warn", fix: expect.stringContaining("footprint: { linstor: piraeus }") },
    ]);
  });
});
