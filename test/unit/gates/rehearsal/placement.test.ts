import { expect, test } from "vitest";
import { HOST, requesting, Stage } from "./rig";

const [MOVES, WAITS, LOST] = ["until its pods restart elsewhere", "until the node is back", "for good"];
const PERHAPS = `perhaps ${LOST}`;
const ALL = ["w-1", "w-2", "w-3"];

const web = (nodes, spec?) => (s) => s.workload("web", nodes, spec);
const both =
  (...steps) =>
  (s) =>
    steps.forEach((step) => step(s));
const labelled = (key, values) => (s) =>
  values.forEach((value, at) => value && (s.node(ALL[at]).metadata.labels[key] = value));
const tainted =
  (nodes, effect = "NoSchedule") =>
  (s) =>
    nodes.forEach((node) => (s.node(node).spec.taints = [{ key: "gpu", effect }]));
const paced = (s) => s.budget("web", { app: "web" }, { maxUnavailable: 1 });
const unready = (ordinal, nodes) => (s) => (web(nodes, { owner: "StatefulSet" })(s)[ordinal].status.conditions = []);
const full = (nodes, spec?) => (s) => s.workload("big", nodes, { ...requesting("3500m"), ...spec });

const term = (app, topologyKey = HOST, more = {}) => ({
  topologyKey,
  labelSelector: { matchLabels: { app } },
  ...more,
});
const required = (type, value) => ({ affinity: { [type]: { requiredDuringSchedulingIgnoredDuringExecution: value } } });
const apart = (...args) => required("podAntiAffinity", [term(...args)]);
const beside = (...args) => required("podAffinity", [term(...args)]);
const wanting = (...nodeSelectorTerms) => required("nodeAffinity", { nodeSelectorTerms });
const spread = (more?) => ({
  topologySpreadConstraints: [term("web", HOST, { maxSkew: 1, whenUnsatisfiable: "DoNotSchedule", ...more })],
});
const port = (more?) => ({ containers: [{ ports: [{ hostPort: 80, ...more }] }] });
const local = (s) => (
  s.claim("data", "w-1"),
  { volumes: [{ name: "v", persistentVolumeClaim: { claimName: "data" } }] }
);
const pinned = { nodeSelector: { [HOST]: "w-1" } };
const ssd = { nodeSelector: { disk: "ssd" } };

// prettier-ignore
test.each([
  ["one pod", web(["w-1"]), `down ${MOVES}`],
  ["one of two", web(["w-1", "w-2"]), `reduced ${MOVES}`],
  ["both of two", web(["w-1", "w-1"]), `down ${MOVES}`],
  ["both of two, one at a time", both(web(["w-1", "w-1"]), paced), `reduced ${MOVES}`],
  ["one beside a broken one", (s) => (web(["w-1", "w-2"])(s)[1].status.conditions = []), `down ${MOVES}`],
  ["a pod that is pinned", web(["w-1"], pinned), `down ${WAITS}`],
  ["a pod whose volume is local", (s) => web(["w-1"], local(s))(s), `down ${WAITS}`],
  ["a pod whose other nodes are tainted", both(web(["w-1"]), tainted(["w-2", "w-3"])), `down ${WAITS}`],
  ["the same, tolerated", both(web(["w-1"], { tolerations: [{ key: "gpu", operator: "Exists" }] }), tainted(["w-2", "w-3"])), `down ${MOVES}`],
  ["the same, only preferred against", both(web(["w-1"]), tainted(ALL, "PreferNoSchedule")), `down ${MOVES}`],
  ["a pod whose other nodes are out", both(web(["w-1"]), (s) => (s.cordon("w-2"), s.notReady("w-3"))), `down ${WAITS}`],
  ["a pod whose label has gone", web(["w-1"], ssd), `down ${LOST}`, /^block w-1: app\/web would find no node, even once w-1 is back: no match for its node selector or affinity on w-1, w-2, w-3/],
  ["the same when another node has it", both(web(["w-1"], ssd), labelled("disk", ["", "ssd"])), `down ${MOVES}`],
  ["the same under another scheduler", web(["w-1"], { ...ssd, schedulerName: "own" }), `down ${PERHAPS}`, /^warn w-1: app\/web may find no node/],
  ["the same for an operator's pod", web(["w-1"], { ...ssd, owner: "Cluster" }), `down ${PERHAPS}`, /^warn/],
  ["a pod whose node has been tainted since", both(web(["w-1"], pinned), tainted(["w-1"])), `down ${LOST}`, /^block w-1: .* untolerated taint gpu on w-1/],
  ["a pod whose volume is where it may not run", both((s) => web(["w-1"], { ...local(s), ...ssd })(s), labelled("disk", ["", "ssd"])), `down ${LOST}`, /no access to volume data on w-2/],
  ["an affinity with one term that holds", web(["w-1"], wanting({ matchExpressions: [{ key: "no", operator: "Exists" }] }, { matchFields: [{ key: "metadata.name", operator: "In", values: ["w-3"] }] })), `down ${MOVES}`],
  ["an affinity for a greater number", both(web(["w-1"], wanting({ matchExpressions: [{ key: "cores", operator: "Gt", values: ["8"] }] })), labelled("cores", ["16", "8"])), `down ${WAITS}`],
  ["an empty term", web(["w-1"], wanting({})), `down ${LOST}`, /^block/],
  ["one on each node, kept apart", web(ALL, apart("web")), `reduced ${WAITS}`],
  ["two kept apart", web(["w-1", "w-2"], apart("web")), `reduced ${MOVES}`],
  ["two kept apart by zone", both(web(["w-1", "w-2"], apart("web", "zone")), labelled("zone", ["a", "b", "b"])), `reduced ${WAITS}`],
  ["kept apart from another namespace only", web(ALL, apart("web", HOST, { namespaces: ["other"] })), `reduced ${MOVES}`],
  ["kept apart from every namespace", web(ALL, apart("web", HOST, { namespaceSelector: {} })), `reduced ${WAITS}`],
  ["one too many, kept apart", web([...ALL, undefined], apart("web")), `reduced ${WAITS}`],
  ["the same in a StatefulSet, where another pod is no substitute", web([...ALL, undefined], { ...apart("web"), owner: "StatefulSet" }), `reduced ${PERHAPS}`, /^warn w-1: app\/web may find no node.*waiting for a node: app\/web-3/],
  ["a pod that others keep away", both(web(["w-1"]), (s) => s.workload("shy", ["w-2", "w-3"], apart("web"))), `down ${WAITS}`],
  ["a pod that follows another", both(web(["w-1"], beside("cache")), (s) => s.workload("cache", ["w-1"])), `down ${MOVES}`],
  ["a pod that follows a pinned one", both(web(["w-1"], beside("cache")), (s) => s.workload("cache", ["w-1"], pinned)), `down ${WAITS}`],
  ["a pod whose partner has gone", web(["w-1"], beside("cache")), `down ${LOST}`, /no pod that its affinity wants/],
  ["pods that keep together", web(["w-1", "w-1"], beside("web")), `down ${MOVES}`],
  ["the same, one at a time", both(web(["w-1", "w-1"], beside("web")), paced), `reduced ${WAITS}`, /^block w-1: app\/web would hang the drain: PodDisruptionBudget app\/web can spare 1 pod/],
  ["two on a local volume, one at a time", both((s) => web(["w-1", "w-1"], local(s))(s), paced), `reduced ${WAITS}`, /^block w-1: .* hang the drain.*no access to volume/],
  ["two pinned, which the drain gate reports", both(web(["w-1", "w-1"], pinned), paced), `reduced ${WAITS}`],
  ["spread evenly", web(ALL, spread()), `reduced ${WAITS}`],
  ["spread with slack", web(ALL, spread({ maxSkew: 2 })), `reduced ${MOVES}`],
  ["spread over the nodes in service", web(ALL, spread({ nodeTaintsPolicy: "Honor" })), `reduced ${MOVES}`],
  ["spread by preference", web(ALL, spread({ whenUnsatisfiable: "ScheduleAnyway" })), `reduced ${MOVES}`],
  ["spread over too few domains", web(ALL, spread({ nodeTaintsPolicy: "Honor", minDomains: 3 })), `reduced ${WAITS}`],
  ["spread by a label that no node has", web(["w-1"], spread({ topologyKey: "zone" })), `down ${LOST}`, /topology spread over zone/],
  ["a host port on every node", web(ALL, port()), `reduced ${WAITS}`],
  ["the same port of another protocol", both(web(["w-1"], port()), (s) => s.workload("dns", ["w-2", "w-3"], port({ protocol: "UDP" }))), `down ${MOVES}`],
  ["the same port of another address", both(web(["w-1"], port({ hostIP: "::1" })), (s) => s.workload("dns", ["w-2", "w-3"], port({ hostIP: "::2" }))), `down ${MOVES}`],
  ["a pod with no room elsewhere", both(web(["w-1"], requesting("1")), full(["w-2", "w-3"])), `down ${WAITS}`],
  ["a pod that just fits", both(web(["w-1"], requesting("500m")), full(["w-2", "w-3"])), `down ${MOVES}`],
  ["a large init container", both(web(["w-1"], { initContainers: requesting("1").containers }), full(["w-2", "w-3"])), `down ${WAITS}`],
  ["a sidecar, which adds up", both(web(["w-1"], { ...requesting("300m"), initContainers: [{ restartPolicy: "Always", resources: { limits: { cpu: "300m" } } }] }), full(["w-2", "w-3"])), `down ${WAITS}`],
  ["a device that no node has any more", web(["w-1"], { containers: [{ resources: { limits: { "example.com/gpu": 1 } } }] }), `down ${LOST}`, /too little example.com\/gpu/],
  ["a template that has outgrown the nodes", web(["w-1"], { template: requesting("5") }), `down ${LOST}`, /^block w-1: .* too little cpu/],
  ["a pod whose room a pending one may take", both(web(["w-1"], requesting("1")), full(["w-2", "w-3", undefined])), `down ${PERHAPS}`, /^warn w-1: app\/web may find no node.*waiting for a node: app\/big-2/],
  ["a pod that preempts", both(web(["w-1"], { ...requesting("1"), priority: 9 }), full(["w-2", "w-3"])), `down ${MOVES}`, /^warn w-1: app\/web has room only by preempting pods, among those of app\/big/],
  ["a pod that never does", both(web(["w-1"], { ...requesting("1"), priority: 9, preemptionPolicy: "Never" }), full(["w-2", "w-3"])), `down ${WAITS}`],
  ["a StatefulSet's pod behind one that is not ready", unready(0, ["w-2", "w-1"]), `down ${LOST}`, /^block w-1: app\/web could not be made again, since its StatefulSet first waits for web-0/],
  ["the same when that one restarts too", unready(0, ["w-1", "w-1"]), `down ${PERHAPS}`, /^warn w-1: app\/web might not be made again/],
  ["the same in a parallel one", both(unready(0, ["w-2", "w-1"]), (s) => (s.find("apps/v1/statefulsets", "web").spec.podManagementPolicy = "Parallel")), `down ${MOVES}`],
  ["a StatefulSet's pod before one that is not ready", unready(1, ["w-1", "w-2"]), `down ${MOVES}`],
  ["a pod beside one that never started", (s) => (web(["w-1", "w-1"])(s)[1].status.conditions = [], s.objects["/api/v1/namespaces/app/pods/web-1"].spec.volumes = [{ name: "d", persistentVolumeClaim: { claimName: "gone" } }]), `down ${MOVES}`, /^warn w-1: .* PVC app\/gone does not exist/],
  ["a broken pod and a sound one whose label has gone", (s) => (web(["w-1", "w-1"], ssd)(s)[0].status.conditions = []), `down ${LOST}`, /^block w-1: app\/web would find no node/],
  ["a DaemonSet's only pod", web(["w-1"], { owner: "DaemonSet" }), `down ${WAITS}`],
  ["one of a DaemonSet's", web(ALL, { owner: "DaemonSet" }), undefined],
])("%s", async (_name, arrange, forecast, ...expected) => {
  const stage = new Stage();
  arrange(stage);
  const { findings, notes } = await stage.judge();
  expect(findings).toEqual(expected.map((pattern) => expect.stringMatching(pattern)));
  expect(notes.find((line) => /app\/web\b/.test(line))?.replace(/^ +|:.*/g, "")).toBe(forecast);
});

test("the plan says for each node what is down, what is reduced, and until when", async () => {
  const stage = new Stage();
  stage.workload("web", ["w-1", "w-2"]);
  stage.workload("db", ["w-1"], pinned);
  stage.workload("writer", ["w-3"]);
  stage.pod("debug", "w-2", { owner: null });
  const config = { fences: [{ namespace: "app", name: "writer", nodes: ["w-1"] }] };
  expect((await stage.judge(undefined, { subjects: ["w-1", "w-2"], config })).notes).toEqual([
    "while w-1 is out:",
    `  down ${WAITS}: app/db, app/writer`,
    `  reduced ${MOVES}: app/web`,
    "while w-2 is out:",
    `  down ${LOST}: app/debug`,
    `  reduced ${MOVES}: app/web`,
  ]);
});
