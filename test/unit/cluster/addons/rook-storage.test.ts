import { expect, test } from "vitest";
import { rookStorageNodes } from "../../../../cluster/addons/rook-storage";
import { nameOf, nodes } from "../../../../cluster/kube/kinds";
import { node, pod } from "../../stand-ins/api";

const HOSTNAME = "kubernetes.io/hostname";
const NODES = [
  node("a", { labels: { [HOSTNAME]: "short-a", disks: "ssd" } }),
  node("b", { labels: { [HOSTNAME]: "b", disks: "hdd" } }),
  node("c", { labels: { [HOSTNAME]: "c" } }),
].map((each) => nodes.schema.parse(each));

const requiring = (...disks) => ({
  nodeAffinity: {
    requiredDuringSchedulingIgnoredDuringExecution: {
      nodeSelectorTerms: disks.map((value) => ({
        matchExpressions: [{ key: "disks", operator: "In", values: [value] }],
      })),
    },
  },
});
const everyNode = (placement?) => ({ storage: { useAllNodes: true, nodes: [{ name: "c" }] }, placement });
const daemon = (app, nodeName, spec = {}) => pod("rook-ceph", "x", nodeName, { labels: { app }, spec });

async function storageNodes(specs, pods = []) {
  const lists = { cephclusters: specs?.map((spec) => ({ metadata: { name: "x" }, spec })), pods };
  const kube = { list: async ({ plural, schema }) => lists[plural]?.map((item) => schema.parse(item)) };
  return (await rookStorageNodes(kube, NODES)).map(nameOf).join("");
}

// prettier-ignore
test.each([
  ["no Rook", undefined, ""],
  ["an external cluster", [{ external: { enable: true } }], ""],
  ["empty entries", [{ storage: { nodes: null, storageClassDeviceSets: [] }, placement: null }], ""],
  ["nodes listed by name", [{ storage: { nodes: [{ name: "a" }, { name: "c" }] } }], "ac"],
  ["a node listed by its hostname label", [{ storage: { nodes: [{ name: "short-a" }] } }], "a"],
  ["two clusters", [{ storage: { nodes: [{ name: "a" }] } }, { storage: { nodes: [{ name: "b" }] } }], "ab"],
  ["useAllNodes", [everyNode()], "abc"],
  ["useAllNodes within the placement of all daemons", [everyNode({ all: requiring("ssd", "hdd") })], "ab"],
  ["the OSDs' own affinity, which takes the place of that", [everyNode({ all: requiring("ssd"), osd: requiring("hdd") })], "b"],
  ["a placement of OSDs with no affinity", [everyNode({ all: requiring("ssd"), osd: { tolerations: [] } })], "a"],
  ["a placement of monitors alone", [everyNode({ mon: requiring("ssd") })], "abc"],
  ["OSDs on PVCs", [{ storage: { storageClassDeviceSets: [{ name: "set" }] } }], "abc"],
])("the storage nodes with %s", async (_, specs, expected) => {
  expect(await storageNodes(specs)).toBe(expected);
});

test("a node with an OSD counts whatever the cluster says, and one with a monitor does not", async () => {
  const pending = daemon("rook-ceph-osd", undefined, { nodeSelector: { [HOSTNAME]: "short-a" } });
  expect(await storageNodes([{}], [pending, daemon("rook-ceph-osd", "b"), daemon("rook-ceph-mon", "c")])).toBe("ab");
});
