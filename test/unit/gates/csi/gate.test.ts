import { expect, test } from "vitest";
import { settleTime } from "../../../../components/gating/gates";
import { unwatchedStorageGate as gate } from "../../../../gates/csi/gate";
import { Stage } from "../rehearsal/rig";
import { table } from "../rehearsal/table";

const LINSTOR = "linstor.csi.linbit.com";
const CEPH = "rook-ceph.rbd.csi.ceph.com";

const volumeOf =
  (driver, parameters = {}, claimRef = { name: "data" }) =>
  (s) => {
    s.add("v1/persistentvolumes", {
      metadata: { name: driver },
      spec: { claimRef: claimRef || undefined, csi: { driver, volumeHandle: "1" } },
    });
    s.add("storage.k8s.io/v1/storageclasses", { metadata: { name: driver }, provisioner: driver, parameters });
  };
const withRook = (spec) => (s) => (
  volumeOf(CEPH)(s),
  s.add("ceph.rook.io/v1/cephclusters", { metadata: { name: "ceph" }, spec })
);

// prettier-ignore
table([
  ["LINSTOR with no controller in the cluster", volumeOf(LINSTOR, { [`${LINSTOR}/placementCount`]: "2" }), {}, /^warn -: no gate watches the CSI driver linstor.* keeps 2 copies .* timeouts.settle \(15s\).*checks: \{ list/s],
  ["LINSTOR with one", (s) => (volumeOf(LINSTOR)(s), s.pod("c", "w-1", { labels: { "app.kubernetes.io/component": "linstor-controller" } })), {}],
  ["a driver that nobody knows", volumeOf("disks.example"), {}, /^warn -: .* may keep replicas/],
  ["the same once the node is back", volumeOf("disks.example"), { phase: "post", survey: false }, /^warn/],
  ["the same, said to keep none", volumeOf("disks.example"), { options: { noReplicas: ["Disks.Example"] } }],
  ["the same, not in use", volumeOf("disks.example", {}, null), {}],
  ["the same when nothing is drained", volumeOf("disks.example"), { operation: "defrag" }],
  ["Longhorn", volumeOf("driver.longhorn.io"), {}],
  ["Rook's Ceph", withRook({}), {}],
  ["a Ceph elsewhere", withRook({ external: { enable: true } }), {}],
  ["a Ceph without Rook", volumeOf("rbd.csi.ceph.com"), {}, /^warn/],
], gate);

test("a driver with no replicas on the nodes is named in the plan, and is no warning", async () => {
  const stage = new Stage();
  volumeOf("nfs.csi.k8s.io")(stage);
  expect(await stage.judge(gate)).toMatchObject({ findings: [], notes: [expect.any(String), "  nfs.csi.k8s.io"] });
});

test.each([
  ["warn", 15_000],
  ["pass", 0],
])("after a %s the next node is held for %d ms", (verdict, held) => {
  const run = { gates: { gates: [gate] }, settings: { timeouts: { settle: 15_000 } } };
  expect(settleTime(run, { record: { gates: { post: [{ gate: gate.name, verdict }] } } })).toBe(held);
});
