import { describe, expect, test, vi } from "vitest";
import { drainGate } from "../../../../gates/drain/gate";
import { askGates } from "../../../../gates/framework/verdicts";
import { rehearsalGate } from "../../../../gates/rehearsal/gate";
import { contextOf } from "../../stand-ins/api";
import { ago } from "../../stand-ins/world";
import { denial, refusal, requesting, Stage } from "./rig";
import { table } from "./table";

const DOWN = refusal(500, 'Internal error occurred: failed calling webhook "policy.example": connection refused');
const NO_DRY_RUNS = refusal(400, 'admission webhook "old.example" does not support dry run');
const POD_SECURITY = refusal(403, 'pods "web-x" is forbidden: violates PodSecurity "restricted:latest": runAsNonRoot');
const BUDGET = refusal(429, "Cannot evict pod as it would violate the pod's disruption budget.");
const STRIMZI = denial(
  500,
  "The pod will be rolled by the Strimzi Cluster Operator",
  "strimzi-drain-cleaner.strimzi.io",
);
const quota = (terms) => refusal(403, `pods "web-x" is forbidden: exceeded quota: room, ${terms}`);
const inRoll = { survey: false };

const creating = (answer, options?) => (s) => (s.workload("web", ["w-1"], options), (s.onCreation = () => answer));
const evicting = (answer) => (s) => (s.workload("web", ["w-1"]), (s.onEviction = () => answer));
const keepingSecond = (install) => (s) => {
  for (const name of ["api", "web"]) s.workload(name, ["w-1"]);
  s.onEviction = ({ metadata }) => (metadata.name === "web-0" ? refusal(422, "this one stays") : undefined);
  install(s);
};
const lostUnderBudget = (s) => {
  s.workload("web", ["w-1", "w-2"]);
  s.budget("web", { app: "web" }, { maxUnavailable: 1 });
  s.onCreation = () => POD_SECURITY;
};
const ignoring = (more?) => ({ subjects: ["w-1", "w-2"], config: { ignoreWorkloads: ["app/web"], ...more } });
const keepingPrimary = (s) => {
  s.workload("db", ["w-1", "w-1"], { owner: "StatefulSet" });
  s.admissionPolicy("keep", ["pods/eviction"]);
  s.onEviction = ({ metadata }) => (metadata.name === "db-1" ? refusal(422, "the primary stays") : undefined);
};
const closed = (spoil) => (s) => (spoil(s), s.budget("web", { app: "web" }, { minAvailable: 1 }));

// prettier-ignore
describe("a pod's replacement", () => table([
  ["that is admitted", creating(undefined), {}],
  ["whose webhook is down", creating(DOWN), {}, /^block w-1: app\/web could not be made again: .*failed calling webhook "policy.example"/],
  ["the same in a roll, which waits for it", creating(DOWN), inRoll, /^wait w-1/],
  ["the same for two workloads", (s) => (creating(DOWN)(s), s.workload("api", ["w-1"])), {}, /^block w-1: each of app\/web, app\/api could not/],
  ["the same on a node that is not drained", creating(DOWN), { subjects: ["w-2"] }],
  ["that a webhook denies", creating(denial(400, "label team is required")), inRoll, /^block w-1: .*label team is required.*ignoreWorkloads: \[app\/web\]/s],
  ["the same in words like RBAC's", creating(denial(403, "pods cannot run as root")), {}, /^block w-1: app\/web could not be made again: .*cannot run as root/],
  ["that Pod Security has come to refuse", creating(POD_SECURITY), {}, /^block w-1: .*violates PodSecurity/],
  ["whose account has gone", creating(refusal(403, 'pods "web-" is forbidden: error looking up service account app/web: serviceaccount "web" not found')), {}, /^block w-1: .*"web" not found/],
  ["whose webhook takes no dry runs", creating(NO_DRY_RUNS), {}, /^warn w-1: .*no dry run.*old.example/],
  ["whose name the first pod still has", creating(refusal(409, 'pods "web-0" already exists', { reason: "AlreadyExists" }), { owner: "StatefulSet" }), {}],
  ["under a quota that the first pod fills", creating(quota("requested: pods=1, used: pods=3, limited: pods=3")), {}],
  ["under a quota of processor time that it fills", creating(quota("requested: requests.cpu=500m, used: requests.cpu=1, limited: requests.cpu=1200m"), requesting("0.5")), {}],
  ["under a quota that has been lowered", creating(quota("requested: count/pods=1, used: count/pods=3, limited: count/pods=2")), {}, /^block w-1: .*exceeded quota/],
  ["that would ask for more than the first gives back", creating(quota("requested: limits.cpu=1, used: limits.cpu=1, limited: limits.cpu=1500m"), requesting("1")), {}, /^block/],
  ["under a quota that now wants limits", creating(refusal(403, 'pods "web-x" is forbidden: failed quota: room: must specify limits.cpu')), {}, /^block/],
  ["under a quota whose figures cannot be read", creating(quota("no room")), {}, /^block w-1: .*exceeded quota/],
  ["when the API server is failing", creating(refusal(503, "unavailable")), {}, /^block -: could not read/],
  ["of a pod that is broken already", creating(POD_SECURITY, { ready: false }), {}, /^warn w-1/],
  ["of a Job", creating(DOWN, { owner: "Job" }), {}, /^warn w-1/],
  ["that is not waited for", creating(POD_SECURITY), { config: { ignoreWorkloads: ["app/web"] } }, /^warn w-1/],
  ["while another node is being mended", creating(DOWN), { excused: ["w-2"] }, /^warn w-1/],
  ["in a rollback", creating(DOWN), { operation: "rollback" }, /^warn w-1/],
  ["when nothing is drained", creating(DOWN), { operation: "defrag" }],
  ["on a dead node", creating(DOWN), { operation: "replace" }],
  ["of a fenced workload on another node", creating(POD_SECURITY), { subjects: ["w-2"], config: { fences: [{ namespace: "app", name: "web" }] } }, /^block w-2/],
  ["of an operator, whose copy is denied", creating(denial(400, "only the operator makes these"), { owner: "Cluster" }), {}, /^warn w-1: .* might not be made again/],
  ["of an operator, whose webhook is down", creating(DOWN, { owner: "Cluster" }), {}, /^block w-1/],
  ["of an operator, against Pod Security", creating(POD_SECURITY, { owner: "Cluster" }), {}, /^block w-1/],
  ["of a DaemonSet, which a shutdown may end", creating(POD_SECURITY, { owner: "DaemonSet" }), {}, /^warn w-1: app\/web might not be made again if the shutdown ends its pod: .*violates PodSecurity/],
  ["that is not waited for, under a budget that then closes", lostUnderBudget, ignoring(), /^warn w-1/, /^warn w-2/, /^block w-2: app\/web would hang the drain: .*budgets: \[app\/web\]/],
  ["the same, with the budget declared", lostUnderBudget, ignoring({ outages: { budgets: ["app/web"] } }), /^warn w-1/, /^warn w-2/],
  ["the same, with one node to roll", lostUnderBudget, { ...ignoring(), subjects: ["w-1"] }, /^warn w-1/],
  ["the same, admitted", (s) => (lostUnderBudget(s), (s.onCreation = () => undefined)), ignoring()],
  ["that names its node", (s) => s.workload("web", ["w-1"], { template: { nodeName: "w-1" } }), {}, /^block w-1: app\/web names its node/],
  ["the same, declared", (s) => s.workload("web", ["w-1"], { template: { nodeName: "w-1" } }), { config: { outages: { workloads: ["app/web"] } } }],
]));

// prettier-ignore
describe("an eviction", () => table([
  ["that a budget refuses is the drain gate's matter", evicting(BUDGET), {}],
  ["that a webhook plainly refuses", evicting(denial(403, "never")), {}, /^block w-1: app\/web cannot be evicted: .*never.*waitForEviction: \[app\/web\]/],
  ["the same, waited for", evicting(denial(403, "never")), { config: { waitForEviction: ["app/web"] } }, /^warn w-1: .* keep asking/],
  ["the same, where a declared budget has it deleted", closed(evicting(denial(403, "never"))), { config: { outages: { budgets: ["app/web"] } } }],
  ["that a policy refuses", evicting(refusal(422, "ValidatingAdmissionPolicy 'keep' denied request")), {}, /^block w-1: .*'keep'/],
  ["that a policy refuses for one workload of two", keepingSecond((s) => s.admissionPolicy("keep", ["pods/eviction"])), {}, /^block w-1: app\/web cannot be evicted/],
  ["that a webhook refuses for one workload of two", keepingSecond((s) => s.webhook("keep.example", ["*/*"])), {}, /^block w-1: app\/web cannot be evicted/],
  ["that a policy refuses for one pod of a StatefulSet", keepingPrimary, {}, /^block w-1: app\/db cannot be evicted: the primary stays/],
  ["that a webhook puts off", evicting(denial(429, "not yet")), {}, /^warn w-1: app\/web is held for now/],
  ["that Strimzi takes over", evicting(STRIMZI), {}, /^warn w-1: app\/web is moved by its operator/],
  ["that a webhook takes over behind a closed budget", closed(evicting(denial(400, "queued"))), {}, /^warn w-1: app\/web is moved by its operator/],
  ["that KubeVirt answers with a migration", evicting(denial(429, 'Eviction triggered evacuation of VMI "app/web"')), {}, /^warn w-1: .* moved by its operator/],
  ["of a machine that KubeVirt cannot migrate", closed(evicting(denial(429, "VMI web is configured with an eviction strategy but is not live-migratable"))), {}, /^block w-1/],
  ["whose webhook is down", evicting(DOWN), {}, /^block w-1: app\/web cannot be evicted: .*failed calling/],
  ["whose webhook takes no dry runs", evicting(NO_DRY_RUNS), {}, /^warn w-1/],
  ["of a pod that has just gone", evicting(refusal(404, "not found")), {}],
]));

const hooked = (name, resources, more?, labels?) =>
  closed((s) => (s.workload("web", ["w-1"], { labels }), s.webhook(name, resources, more)));
const ELSEWHERE = { namespaceSelector: { matchLabels: { "kubernetes.io/metadata.name": "other" } } };

// prettier-ignore
describe("a budget that is closed", () => table([
  ["behind a webhook on evictions", hooked("mover.example", ["pods/eviction"]), {}, /^warn w-1: .* keeps asking until the operator behind the webhook "mover.example"/],
  ["the same in a roll", hooked("mover.example", ["pods/eviction"]), inRoll, /^warn w-1/],
  ["behind one for another namespace", hooked("mover.example", ["pods/eviction"], ELSEWHERE), {}, /^block w-1: .*waitForEviction: \[app\/web\]/],
  ["behind a policy engine", hooked("gatekeeper.example", ["*", "pods/eviction"]), {}, /^block w-1/],
  ["behind one on pods alone", hooked("policy.example", ["pods"]), {}, /^block w-1/],
  ["beside Strimzi's, which is not for these pods", hooked("strimzi-drain-cleaner.strimzi.io", ["pods/eviction"]), {}, /^block w-1/],
  ["behind Strimzi's", hooked("strimzi-drain-cleaner.strimzi.io", ["pods/eviction"], {}, { "strimzi.io/kind": "Kafka" }), {}, /^warn w-1/],
  ["that the config says to wait for", hooked("policy.example", ["pods"]), { config: { waitForEviction: ["app/web"] } }, /^warn w-1: .* until its operator moves them/],
], drainGate));

const held = (seconds) => (s) =>
  Object.assign(s.workload("web", ["w-1"])[0].metadata, {
    deletionTimestamp: ago(seconds),
    finalizers: ["actions.example/hold"],
  });

// prettier-ignore
describe("a pod with a finalizer", () => table([
  ["within its grace period", held(-20), {}],
  ["just past it", held(5), {}, /^warn w-1: pod app\/web-0 is held by the finalizer actions.example\/hold/],
  ["long past it", held(600), {}, /^block w-1: pod app\/web-0 is held by the finalizer actions.example\/hold, so the drain would hang/],
], drainGate));

const served = (nodes, more?, options?) => (s) => {
  s.workload("guard", nodes, options);
  s.webhook("guard.example", ["pods"], { clientConfig: { service: { namespace: "app", name: "guard" } }, ...more });
  s.objects["/api/v1/namespaces/app/services/guard"] = { spec: { selector: { app: "guard" } } };
};

// prettier-ignore
describe("a webhook's server", () => table([
  ["that must admit its own replacement", served(["w-1"]), {}, /^block w-1: app\/guard serves the webhook "guard.example"/],
  ["with a replica elsewhere", served(["w-1", "w-2"]), {}],
  ["with a budget that keeps one up", (s) => (served(["w-1", "w-1"])(s), s.budget("guard", { app: "guard" }, { minAvailable: 1 })), {}],
  ["that is exempt", served(["w-1"], { objectSelector: { matchExpressions: [{ key: "app", operator: "NotIn", values: ["guard"] }] } }), {}],
  ["that may be exempt", served(["w-1"], { matchConditions: [{}] }), {}, /^warn w-1/],
  ["whose failure is ignored", served(["w-1"], { failurePolicy: "Ignore" }), {}],
  ["of a DaemonSet, whose pod stays", served(["w-1"], {}, { owner: "DaemonSet" }), {}],
]));

describe("the dry runs", () => {
  const everywhere = { subjects: ["w-1", "w-2", "w-3"] };

  test("are one of each for a template, and nothing else is written", async () => {
    const stage = new Stage();
    stage.workload("web", ["w-1", "w-1", "w-2", "w-3"]);
    await stage.judge(undefined, everywhere);
    const writes = stage.calls.filter(({ method, path }) => method && !path.endsWith("reviews"));
    expect(writes.map(({ path }) => path).sort()).toEqual([
      "/api/v1/namespaces/app/pods/web-0/eviction?dryRun=All",
      "/api/v1/namespaces/app/pods?dryRun=All",
    ]);
    expect(stage.sent(/eviction/)[0].body.deleteOptions).toEqual({ dryRun: ["All"] });
  });

  test("include one eviction for each budget of a namespace where no admission hears of them", async () => {
    const stage = new Stage();
    for (const name of ["api", "db", "web"]) stage.workload(name, ["w-1"]);
    stage.budget("web", { app: "web" }, { minAvailable: 0 });
    stage.webhook("pods.example", ["pods"]);
    stage.admissionPolicy("pods", ["pods"]);
    await stage.judge();
    expect(stage.sent(/eviction/).map(({ body }) => body.metadata.name)).toEqual(["api-0", "web-0"]);
  });

  test.each([
    ["rollout.example", { clientConfig: { service: { namespace: "m", name: "r", path: "/admission/pod-eviction" } } }],
    ["eviction-guard.example", {}],
  ])("include no eviction that %s would take for real", async (name, more) => {
    const stage = new Stage();
    stage.workload("web", ["w-1"]);
    stage.webhook(name, ["pods/eviction"], more);
    expect((await stage.judge()).findings).toEqual([expect.stringMatching(/^warn w-1: .* would act on a dry run/)]);
    expect(stage.sent(/eviction/)).toEqual([]);
  });

  test("make a StatefulSet's pod with its name and its claims", async () => {
    const stage = new Stage();
    stage.workload("db", ["w-2", "w-1"], { owner: "StatefulSet" });
    const terms = { serviceName: "peers", volumeClaimTemplates: [{ metadata: { name: "data" } }] };
    Object.assign(stage.find("apps/v1/statefulsets", "db").spec, terms);
    await stage.judge();
    expect(stage.sent(/pods\?/)[0].body).toMatchObject({
      metadata: { name: "db-1", labels: { "apps.kubernetes.io/pod-index": "1" }, ownerReferences: [{ name: "db" }] },
      spec: { hostname: "db-1", subdomain: "peers", volumes: [{ persistentVolumeClaim: { claimName: "data-db-1" } }] },
    });
  });

  test("make an operator's pod without what the cluster filled in", async () => {
    const stage = new Stage();
    stage.workload("db", ["w-1"], { owner: "Cluster", priority: 5, priorityClassName: "high" });
    await stage.judge();
    expect(stage.sent(/pods\?/)[0].body.spec).toEqual({ priorityClassName: "high" });
  });

  test.each([
    ["an administrator", () => true, "system:serviceaccount:kube-system:replicaset-controller"],
    ["one who may not impersonate", ({ verb }) => !["*", "impersonate"].includes(verb), undefined],
    ["one behind a proxy that refuses the header", (_, headers) => !headers || refusal(403, "no"), undefined],
  ])("of %s are sent in the right name", async (_, allows, user) => {
    const stage = Object.assign(new Stage(), { allows });
    stage.workload("web", ["w-1"]);
    expect((await stage.judge()).findings).toEqual([]);
    expect(stage.sent(/pods\?/).map(({ headers }) => headers["Impersonate-User"])).toEqual([user]);
  });

  test("are left out without their permissions, and the keys are named", async () => {
    const stage = Object.assign(new Stage(), { allows: () => false });
    stage.workload("web", ["w-1"], { containers: [{ envFrom: [{ secretRef: { name: "gone" } }] }] });
    const { findings, notes } = await stage.judge();
    expect(findings).toEqual(
      ["rehearsal", "secrets"].map((key) => expect.stringMatching(`^warn -: .*footprint: { ${key}: true }`)),
    );
    expect(stage.calls.filter(({ path }) => !path.endsWith("reviews"))).toEqual([]);
    expect(notes).toContain("  down until its pods restart elsewhere: app/web");
  });
});

test("a closed budget blocks, with no refused call, where the webhooks may not be listed", async () => {
  const stage = Object.assign(new Stage(), { allows: () => false });
  hooked("mover.example", ["pods/eviction"])(stage);
  expect((await stage.judge(drainGate)).findings).toEqual([expect.stringMatching(/^block w-1: .*waitForEviction/)]);
});

test("a survey lists the pods once for the rehearsal and the other gates", async () => {
  const stage = new Stage();
  stage.workload("web", ["w-1"]);
  const view = stage.view();
  const list = vi.spyOn(view.cluster.kube, "list");
  await askGates({ gates: [drainGate, rehearsalGate], settings: {} }, view, contextOf({ survey: true }));
  expect(list.mock.calls.filter(([{ plural }]) => plural === "pods")).toHaveLength(1);
});
