// Pods that a drain would not be rid of.
import { ago, table } from "../../stand-ins/world";

const EVERYTHING = [{ operator: "Exists" }];
const CORDON = [{ key: "node.kubernetes.io/unschedulable", operator: "Exists", effect: "NoSchedule" }];
const PINNED = { tolerations: EVERYTHING, nodeSelector: { "kubernetes.io/hostname": "w-1" } };
const web = (options) => (w) => w.pod("web", "w-1", { labels: { app: "web" }, ...options });
const survey = { of: ["w-1"] };
const declaring = (outages) => ({ ...survey, config: { outages } });
const budgeted = (w) => (web(PINNED)(w), w.budget("web", { app: "web" }, { maxUnavailable: 1 }));
const longhorn = (component) => web({ ...PINNED, labels: { "longhorn.io/component": component } });

// prettier-ignore
table("drain", [
  ["a pod that tolerates everything", web({ tolerations: EVERYTHING }), survey, /^warn w-1: app\/web tolerates the cordon and may come back/],
  ["one that tolerates only the cordon", web({ tolerations: CORDON }), survey, /^warn w-1: .* may come back/],
  ["one that can run nowhere else", web(PINNED), survey, /^block w-1: .* would come back \| .*outages: \{ workloads: \[app\/web\] \}/],
  ["one whose only other node is parked", web({ tolerations: EVERYTHING }), { ...survey, nodes: ["cp-1", "w-1"], config: { parked: ["cp-1"] } }, /^block w-1: .* no other node/],
  ["one whose outage is declared", web(PINNED), declaring({ workloads: ["app/web"] })],
  ["one whose budget's outage is declared", budgeted, declaring({ budgets: ["app/web"] })],
  ["another workload's outage", web(PINNED), declaring({ workloads: ["app/db"] }), /^block w-1/],
  ["a pinned pod that the cordon keeps off", web({ ...PINNED, tolerations: [] }), survey],
  ["the tolerations that every pod is given", web({ tolerations: [{ key: "node.kubernetes.io/not-ready", operator: "Exists", effect: "NoExecute" }] }), survey],
  ["a DaemonSet's pod", web({ ...PINNED, owner: "DaemonSet" }), survey],
  ["a pod that has finished", web({ ...PINNED, owner: "Job", phase: "Succeeded" }), survey],
  ["Longhorn's instance manager", longhorn("instance-manager"), survey],
  ["Longhorn's backing image manager", longhorn("backing-image-manager"), survey],
  ["such a pod on a dead node", web(PINNED), { ...survey, operation: "replace" }],
]);

const deleted = (seconds, finalizers) => (w) =>
  Object.assign(web({})(w).metadata, { deletionTimestamp: ago(seconds), finalizers });
const held = deleted(600, ["example.com/hold"]);

// prettier-ignore
table("drain", [
  ["a pod that a finalizer has long held", held, survey, /^block w-1: pod app\/web is held by the finalizer example.com\/hold/],
  ["the same in a roll", held, { of: "w-1" }, /^wait w-1: .* finalizer/],
  ["the same on an unfinished node", held, { ...survey, excused: ["w-1"] }, /^warn w-1: .* finalizer/],
  ["the same on another node", held, { of: ["w-2"] }],
  ["a finalizer that has only just had its turn", deleted(10, ["example.com/hold"]), survey, /^warn w-1: .* finalizer example.com\/hold, and the drain will wait/],
  ["a finalizer on a pod that nobody has deleted", (w) => (web({})(w).metadata.finalizers = ["example.com/hold"]), survey],
  ["a slow pod with no finalizer", deleted(600, undefined), survey],
]);
