import { describe, expect, test } from "vitest";
import { pods } from "../../../../cluster/kube/kinds";
import { drainTiers } from "../../../../components/steps/drain/evict";
import { countWorkloads, judgeWorkloads, mayLieWithNode } from "../../../../gates/drain/workloads";
import { ago, NOW } from "../../stand-ins/world";

function pod(
  name: string,
  { kind = "ReplicaSet", hash = "1", ready = true, node = "w-1", priority = 0, labels = {} } = {},
) {
  const owner = {
    apiVersion: "apps/v1",
    kind,
    name: kind === "ReplicaSet" ? `web-${hash}` : name,
    uid: hash,
    controller: true,
  };
  return pods.schema.parse({
    metadata: { name, namespace: "shop", labels: { "pod-template-hash": hash, ...labels }, ownerReferences: [owner] },
    spec: { nodeName: node, priority },
    status: { phase: "Running", conditions: [{ type: "Ready", status: ready ? "True" : "False" }] },
  });
}

describe("a workload that had two ready pods", () => {
  const before = countWorkloads([pod("a"), pod("b", { node: "w-2" }), pod("report", { kind: "Job" })], "w-1", NOW);
  const verdicts = (now, wanted) =>
    judgeWorkloads({ pods: now, wanted: new Map([["Deployment shop/web", wanted]]) }, before).map(
      ({ verdict }) => verdict,
    );

  test.each([
    ["is waited for while one is not ready", [pod("a", { ready: false }), pod("b")], 2, ["wait"]],
    ["is waited for while its pods do not exist yet", [], 2, ["wait"]],
    ["has recovered through a rollout", [pod("a", { hash: "2" }), pod("b", { hash: "2" })], 2, []],
    ["has recovered if it was scaled down meanwhile", [pod("a")], 1, []],
    ["only warns of a third that was never ready", [pod("a"), pod("b"), pod("c", { ready: false })], 3, ["warn"]],
  ])("%s", (_, now, wanted, expected) => expect(verdicts(now, wanted)).toEqual(expected));
});

test.each([
  ["between two crashes of a loop", 412, 20, 5, 0],
  ["that has run well since its loop ended", 412, 20, 3_600, 1],
  ["that restarted once", 1, 20, 5, 1],
  ["that has just restarted after a long run", 9, 86_400, 5, 1],
])("a Ready pod %s is counted accordingly", (_, restartCount, ranFor, crashedAgo, ready) => {
  const terminated = { startedAt: ago(crashedAgo + ranFor), finishedAt: ago(crashedAgo) };
  const containerStatuses = [{ restartCount, lastState: { terminated }, state: { running: {} } }];
  const restarted = pods.schema.parse({ ...pod("a"), status: { ...pod("a").status, containerStatuses } });
  expect(countWorkloads([restarted], "w-1", NOW)).toEqual([{ workload: "Deployment shop/web", ready }]);
});

test("a drain takes the lowest priority first, and storage last whatever its priority", () => {
  const { workloads, storage } = drainTiers([
    pod("critical", { priority: 2e9 }),
    pod("manager", { priority: 0, labels: { "longhorn.io/component": "instance-manager" } }),
    pod("store", { priority: 900 }),
    pod("agent", { kind: "DaemonSet" }),
    pod("writer"),
    pod("batch", { priority: -10 }),
  ]);
  const names = (tier) => tier.map(({ metadata }) => metadata.name).join();
  expect([...workloads, storage].map(names)).toEqual(["batch", "writer", "store", "critical", "manager"]);
});

test("a control-plane node's static pods are waited for, and a one-off task's are not", () => {
  const before = [
    { workload: "Node kube-system/cp-1", ready: 3 },
    { workload: "Runner.ci.example ci/job", ready: 1 },
  ];
  const verdicts = (ignore) =>
    judgeWorkloads({ pods: [], wanted: new Map() }, before, ignore).map(({ verdict }) => verdict);
  expect(verdicts([])).toEqual(["wait", "warn"]);
  expect(verdicts(["kube-system/cp-1"])).toEqual(["warn"]);
});

test.each([
  ["a sidecar's name", { containers: [{ name: "csi-attacher", image: "a" }] }, true],
  ["a sidecar's image", { containers: [{ name: "a", image: "registry.k8s.io/sig-storage/csi-provisioner:v5" }] }, true],
  ["Ceph's image", { containers: [{ name: "a", image: "quay.io/cephcsi/cephcsi:v3" }] }, true],
  ["an iSCSI tool", { containers: [{ name: "iscsi", image: "open-iscsi" }] }, false],
  [
    "a user of a volume",
    {
      containers: [{ name: "csi-test", image: "a" }],
      volumes: [{ name: "v", persistentVolumeClaim: { claimName: "v" } }],
    },
    false,
  ],
])("a pod with %s is told from a workload, or is one", (_, spec, isDriver) => {
  const candidate = pods.schema.parse({ ...pod("candidate"), spec });
  const { workloads, drivers } = drainTiers([candidate, pod("critical", { priority: 2e9 })]);
  expect([drivers.includes(candidate), workloads.flat().includes(candidate)]).toEqual([isDriver, !isDriver]);
});

describe("a workload that has not come back", () => {
  const before = [{ workload: "Deployment shop/web", ready: 1 }];
  const broken = (node, status) => pods.schema.parse({ ...pod("a"), spec: { nodeName: node }, status });
  const waiting = (reason) => ({ containerStatuses: [{ state: { waiting: { reason, message: "why" } } }] });
  const unschedulable = {
    conditions: [{ type: "PodScheduled", status: "False", reason: "Unschedulable", message: "0/3" }],
  };
  const exited = { containerStatuses: [{ state: { terminated: { exitCode: 2, message: "secret" } } }] };

  test.each([
    [[broken("w-1", waiting("CrashLoopBackOff"))], undefined, "a (CrashLoopBackOff: why)", true],
    [[broken("w-1", exited)], undefined, "a (exit code 2)", true],
    [[broken(undefined, unschedulable)], undefined, "a (Unschedulable: 0/3)", true],
    [[broken("w-2", waiting("CrashLoopBackOff"))], undefined, "a (CrashLoopBackOff: why)", false],
    [[broken("w-1", waiting("CreateContainerConfigError"))], undefined, "a (CreateContainerConfigError: why)", false],
    [[], "failed calling webhook", "failed calling webhook", false],
    [[], undefined, "the missing pods have not been made", false],
  ])("is explained, and laid to the node only where that may be: %#", (now, refusal, why, mayBeTheNode) => {
    const { workload } = before[0];
    const facts = { pods: now, wanted: new Map([[workload, 1]]), refusals: new Map([[workload, refusal]]) };
    expect(judgeWorkloads(facts, before)).toEqual([
      { verdict: "wait", found: `${workload} has 0 ready, and had 1: ${why}` },
    ]);
    expect(mayLieWithNode(facts, before, "w-1", [])).toBe(mayBeTheNode);
  });
});
