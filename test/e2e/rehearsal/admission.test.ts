// Faults that operators have reported, against the real API server's admission.
import { afterAll, afterEach, beforeAll, expect, it } from "vitest";
import {
  expectNoChange,
  idleControlPlane,
  nodeState,
  previewFails,
  previews,
  rollFails,
  rolls,
  worker,
} from "../../drive";
import { type Lab, startLab } from "../../lab";
import { budget, deployment, preferring } from "../../lab/manifests";
import { type Review, startWebhook } from "../../lab/services/webhook";

const timeouts = { drain: "20s", recover: "4s", settle: "0s" };
let lab: Lab;
beforeAll(async () => void (lab = await startLab({ nodes: [idleControlPlane(), worker("w-1"), worker("w-2")] })));
afterEach(() => expect(lab.report().violations).toEqual([]));
afterAll(() => lab.stop());

const inNamespace = (namespace: string, ...manifests) =>
  manifests.map((manifest) => ({ ...manifest, metadata: { ...manifest.metadata, namespace } }));
const onFirst = (name: string, replicas = 1, spec = {}) =>
  deployment(name, replicas, { ...preferring("w-1"), ...spec });
const podsOf = (namespace: string) => lab.context.pods.all().filter(({ metadata }) => metadata.namespace === namespace);
const rebootFirst = (request: string, more = {}) =>
  lab.setConfig({ operation: "reboot", request, nodes: ["w-1"], timeouts, ...more });

async function remove(...namespaces: string[]): Promise<void> {
  for (const namespace of namespaces)
    await lab.run("kubectl", ["-n", namespace, "delete", "deployments,statefulsets,pdb", "--all"]);
  await lab.until("the pods to go", () => namespaces.flatMap(podsOf).length === 0);
}

it("lists every pod that could not come back or leave, in the cluster's words, and changes nothing", async () => {
  const secret = { apiVersion: "v1", kind: "Secret", metadata: { name: "login" }, stringData: { word: "swordfish" } };
  const reading = (name, optional = false) => ({
    containers: [{ name: "app", image: "app", envFrom: [{ secretRef: { name, optional } }] }],
  });
  const account = { apiVersion: "v1", kind: "ServiceAccount", metadata: { name: "own" } };
  await lab.apply([
    ...inNamespace("guarded", onFirst("web"), onFirst("api")),
    ...inNamespace("strict", { ...onFirst("db"), kind: "StatefulSet" }),
    ...inNamespace("kept", onFirst("cache")),
    ...inNamespace(
      "gone",
      secret,
      account,
      onFirst("reader", 1, reading("login")),
      onFirst("robot", 1, { serviceAccountName: "own" }),
    ),
    ...inNamespace(
      "fine",
      secret,
      { ...onFirst("db", 1, reading("login")), kind: "StatefulSet" },
      onFirst("lax", 1, reading("none", true)),
    ),
    ...inNamespace("fine", {
      apiVersion: "v1",
      kind: "ResourceQuota",
      metadata: { name: "full" },
      spec: { hard: { pods: "2" } },
    }),
  ]);
  const { context } = lab;
  const down = await startWebhook(context, { name: "down.policy.example", resource: "pods", namespace: "guarded" });
  down.stop();
  const never = () => ({ code: 403, message: "this cannot be moved" });
  const keeper = await startWebhook(context, {
    name: "keep.policy.example",
    resource: "pods/eviction",
    namespace: "kept",
    deny: never,
  });
  const byHand = ({ userInfo }: Review) =>
    userInfo.username.startsWith("system:") ? undefined : { code: 403, message: "no pods by hand" };
  await startWebhook(context, { name: "people.policy.example", resource: "pods", namespace: "fine", deny: byHand });
  await lab.kube("PATCH", "/api/v1/namespaces/strict", {
    metadata: { labels: { "pod-security.kubernetes.io/enforce": "restricted" } },
  });
  await lab.kube("DELETE", "/api/v1/namespaces/gone/secrets/login");
  await lab.kube("DELETE", "/api/v1/namespaces/gone/serviceaccounts/own");

  rebootFirst("listed");
  const uids = () => lab.context.pods.all().map(({ metadata }) => [metadata.uid, metadata.resourceVersion]);
  const before = uids();
  await expectNoChange(lab, async () => {
    const output = await previewFails(lab);
    expect(output).toMatch(
      /each of guarded\/api, guarded\/web could not be made again: .*failed calling webhook "down.policy.example"/,
    );
    expect(output).toMatch(/strict\/db could not be made again: .*violates PodSecurity "restricted/);
    expect(output).toMatch(/kept\/cache cannot be evicted: .*this cannot be moved/);
    expect(output).toContain("gone/reader could not start again: Secret login does not exist");
    expect(output).toMatch(/gone\/robot could not be made again: .*serviceaccount "own" not found/);
    expect(output).toContain("down until its pods restart elsewhere: fine/db, fine/lax, kept/cache");
    expect(output).toContain("5 blocker(s)");
  });
  expect(uids()).toEqual(before);
  expect(keeper.reviews).toMatchObject([{ dryRun: true, object: { deleteOptions: { dryRun: ["All"] } } }]);
  await remove("guarded", "strict", "kept", "gone", "fine");
});

it("keeps asking where a budget is closed so that an operator moves the pods", async () => {
  await lab.apply(inNamespace("kafka", onFirst("broker", 3), budget("broker", { minAvailable: 3 })));
  rebootFirst("brokers");
  expect(await previewFails(lab)).toContain("paceline:waitForEviction: [kafka/broker]");

  // The operator restarts the pods that were asked to go, one at a time.
  const asked = new Set<string>();
  let moves = Promise.resolve();
  async function move(name: string): Promise<void> {
    const path = `/api/v1/namespaces/kafka/pods/${name}`;
    const serving = () => lab.context.containers.serving().filter(({ metadata }) => metadata.namespace === "kafka");
    await lab.kube("DELETE", path);
    await lab.until("the broker to go", () => !lab.context.pods.get(`kafka/${name}`));
    await lab.until("three brokers", () => serving().length === 3);
  }
  function deny({ name, dryRun }: Review) {
    if (!dryRun && !asked.has(name)) moves = moves.then(() => move(name));
    if (!dryRun) asked.add(name);
    return { code: 400, message: "queued" };
  }
  await startWebhook(lab.context, {
    name: "mover.operator.example",
    resource: "pods/eviction",
    namespace: "kafka",
    deny,
  });
  const onNode = podsOf("kafka")
    .filter(({ spec }) => spec.nodeName === "w-1")
    .map(({ metadata }) => metadata.name);
  expect(await previews(lab)).toMatch(/reduced until .*: kafka\/broker.*kafka\/broker is moved by its operator/s);
  expect(asked.size).toBe(0);
  await rolls(lab);
  await moves;
  expect([...asked].sort()).toEqual(onNode.sort());
  expect(nodeState(lab, "w-1")).toMatchObject({ reboots: 1, cordoned: false });
  await remove("kafka");
});

it("asks again before the cordon, and when it is told not to, names the refusal and suggests no rollback", async () => {
  await lab.apply(inNamespace("shop", onFirst("web"), { ...onFirst("db"), kind: "StatefulSet" }));
  const enforce = "kubectl label --overwrite namespace shop pod-security.kubernetes.io/enforce";
  const config = { version: "v1.13.9", nodes: ["w-1"], timeouts };
  lab.setConfig({ ...config, hooks: { beforeNode: `${enforce}=restricted` } });
  expect(await rollFails(lab)).toMatch(/shop\/web could not be made again: .*violates PodSecurity/);
  expect(podsOf("shop").map(({ spec }) => spec.nodeName)).toEqual(["w-1", "w-1"]);
  expect(nodeState(lab, "w-1")).toMatchObject({ installs: 0, cordoned: false });

  lab.setConfig({ ...config, gates: { drainRehearsal: { off: "to see the failure" } } });
  const output = await rollFails(lab);
  expect(output).toMatch(/Deployment shop\/web has 0 ready, and had 1: .*violates PodSecurity/);
  expect(output).toMatch(/create Pod db-0 in StatefulSet db failed.*violates PodSecurity/i);
  expect(output).not.toContain("to roll back");
});
