import { expect, test } from "vitest";
import { Forbidden } from "../../../../cluster/util/errors";
import { parseConfig } from "../../../../components/config/parse";
import { removeLeftovers } from "../../../../components/steps/leftovers";
import { judgeTrial } from "../../../../components/steps/recover/trial-plan";
import { CannotAttach, proveStorage } from "../../../../components/steps/recover/trial-volume";
import { ClusterView } from "../../../../gates/framework/cluster-view";
import { type Json, standIn } from "../../gates/stores/stand-in";
import { ago, condition } from "../../stand-ins/world";

const named = (name: string, rest = {}) => ({ metadata: { name }, ...rest });
const longhorn = (name: string, rest = {}) => named(name, { provisioner: "driver.longhorn.io", ...rest });

/** A class that retains its volumes, and a driver that takes a moment to delete one. */
function withStorage(iscsi = {}, attachError?: string) {
  const node = standIn({ config: { stores: { iscsi }, timeouts: { boot: "300ms" } } });
  const { objects, controllers } = node;
  Object.assign(objects, {
    storageclasses: [longhorn("longhorn")],
    "longhorn nodes": [named("w-1")],
    persistentvolumes: [],
  });
  controllers.onCreate = async (plural, object) => {
    if (plural === "persistentvolumeclaims") {
      object.spec.volumeName = "pv";
      const spec = {
        claimRef: object.metadata,
        csi: { driver: "d", volumeHandle: "v" },
        persistentVolumeReclaimPolicy: "Retain",
      };
      objects.persistentvolumes!.push(named("pv", { spec }));
      objects["longhorn volumes"] = [named("v", { spec: {} })];
    } else if (attachError) {
      const spec = { attacher: "d", nodeName: "w-1", source: { persistentVolumeName: "pv" } };
      objects.volumeattachments = [named("va", { spec, status: { attachError: { message: attachError } } })];
    } else object.status = { phase: "Succeeded" };
  };
  controllers.onChange = () => {
    const isKept = ({ spec }: Json) =>
      spec.persistentVolumeReclaimPolicy !== "Delete" ||
      objects.persistentvolumeclaims?.some((c) => c.metadata.name === spec.claimRef.name);
    objects.persistentvolumes = objects.persistentvolumes!.filter(isKept);
    if (objects.persistentvolumes.length === 0) setTimeout(() => (objects["longhorn volumes"] = []), 200);
  };
  const kinds = ["pods", "persistentvolumeclaims", "persistentvolumes", "longhorn volumes"];
  return { ...node, left: () => kinds.flatMap((kind) => objects[kind] ?? []).map((object) => object.metadata.name) };
}

test("a new volume is attached on the node, and is gone afterwards though its class retains volumes", async () => {
  const node = withStorage();
  expect(await proveStorage(node.run, "w-1")).toEqual({ outcome: "attached" });
  const [claim, pod] = node.created;
  expect(pod.spec).toMatchObject({
    nodeName: "w-1",
    volumes: [{ persistentVolumeClaim: { claimName: claim.metadata.name } }],
  });
  expect(node.left()).toEqual([]);
});

test("a Ready node that cannot attach fails with the driver's error, and nothing is left", async () => {
  const node = withStorage({}, "iscsiadm: exit status 7");
  await expect(proveStorage(node.run, "w-1")).rejects.toThrow(/a new volume to attach on w-1: iscsiadm: exit status 7/);
  expect(node.left()).toEqual([]);
});

test("a configured class that waits for its first consumer is told the node", async () => {
  const node = withStorage({ storageClass: "nas" });
  node.objects.storageclasses!.push(
    named("nas", { provisioner: "nas.csi", volumeBindingMode: "WaitForFirstConsumer" }),
  );
  await proveStorage(node.run, "w-1");
  expect(node.created[0]).toMatchObject({
    metadata: { annotations: { "volume.kubernetes.io/selected-node": "w-1" } },
    spec: { storageClassName: "nas" },
  });
});

test("a configured class that does not exist is an error", async () => {
  await expect(proveStorage(withStorage({ storageClass: "longhron" }).run, "w-1")).rejects.toThrow(
    'Did you mean "longhorn"?',
  );
});

test.each([
  ["no class", { storageclasses: [] }, /no plain Longhorn class/],
  [
    "only an encrypted class",
    { storageclasses: [longhorn("safe", { parameters: { encrypted: "true" } })] },
    /no plain/,
  ],
  [
    "only the class that Longhorn makes for restored volumes",
    { storageclasses: [longhorn("longhorn-static")] },
    /no plain/,
  ],
  ["no Longhorn on the node", { "longhorn nodes": [named("w-2")] }, /does not run on w-1/],
  ["another party's cordon", { nodes: [named("w-1", { spec: { unschedulable: true } })] }, /cordoned/],
])("with %s it is skipped, and says why", async (_, objects, reason) => {
  const node = withStorage();
  Object.assign(node.objects, objects);
  expect(await proveStorage(node.run, "w-1")).toEqual({ outcome: "skipped", reason: expect.stringMatching(reason) });
  expect(node.created).toEqual([]);
});

test("it is skipped for the operator's reason", async () => {
  const node = withStorage({ skipTrial: "every disk is overcommitted" });
  expect(await proveStorage(node.run, "w-1")).toEqual({ outcome: "skipped", reason: "every disk is overcommitted" });
  expect(node.created).toEqual([]);
});

test("it is skipped on a node that Longhorn was kept off before the roll", async () => {
  const node = withStorage();
  const down = condition("Ready", false, { reason: "ManagerPodMissing", lastTransitionTime: ago(9_000) });
  node.objects["longhorn nodes"] = [named("w-1", { status: { conditions: [down] } })];
  const context = node.gateContext({ phase: "post", subjects: [{ ...node.subject, leftAt: new Date(ago(300)) }] });
  expect(await proveStorage(node.run, "w-1", context)).toEqual({
    outcome: "skipped",
    reason: "driver.longhorn.io does not run on w-1",
  });
});

test("it is skipped where Longhorn has no room for it", async () => {
  const node = withStorage();
  expect(await proveStorage(node.run, "w-1", node.gateContext({ phase: "post" }))).toEqual({
    outcome: "skipped",
    reason: expect.stringContaining("room for a new volume on 0 nodes"),
  });
});

test("only a volume that was there to be attached counts against the node", async () => {
  const failure = (spoil) => {
    const node = withStorage({}, "exit status 7");
    const provision = node.controllers.onCreate;
    node.controllers.onCreate = (plural, object) => spoil(() => provision(plural, object), node.objects);
    return proveStorage(node.run, "w-1").catch((error) => [error instanceof CannotAttach, error.message]);
  };
  const unscheduled = async (provision, objects) => {
    await provision();
    // Longhorn gives a new volume its PersistentVolume's name.
    const status = { state: "detached", conditions: [condition("Scheduled", false)] };
    objects["longhorn volumes"].push(named("pv", { spec: {}, status }));
  };
  expect(await failure((provision) => provision())).toEqual([true, expect.stringContaining("to attach")]);
  expect(await failure(async () => undefined)).toEqual([false, expect.stringContaining("to be provisioned")]);
  expect(await failure(unscheduled)).toEqual([false, expect.stringContaining("to be scheduled")]);
});

test("what an interrupted run left is removed, and nothing else", async () => {
  const node = withStorage();
  await proveStorage(node.run, "w-1");
  const [claim, pod] = node.created;
  const volume = (name: string, claimName: string) =>
    named(name, { spec: { claimRef: { namespace: "kube-system", name: claimName } } });
  Object.assign(node.objects, {
    pods: [pod, named("theirs", { spec: {} })],
    persistentvolumeclaims: [claim, named("data", { spec: {} })],
    persistentvolumes: [
      volume("bound", claim.metadata.name),
      volume("late", "paceline-attach-proof-0123abcd"),
      volume("kept", "old"),
    ],
  });
  await removeLeftovers(node.run);
  expect(node.left()).toEqual(["theirs", "data", "kept"]);
});

test("a dry run that the account may not make is left to the access gate, or blocks with a fix where that is off", async () => {
  const longhorn = { metadata: { name: "longhorn" }, provisioner: "other.example.com", parameters: {} };
  const kube = {
    list: async () => [longhorn],
    transport: { exchange: () => Promise.reject(new Forbidden("may not create")) },
  };
  const judge = (gates) => {
    const settings = parseConfig({ gates, stores: { iscsi: { storageClass: "longhorn" } } });
    const context = { operation: "reboot", subjects: [{ name: "w-1" }], excused: [], survey: true };
    return judgeTrial(new ClusterView({ kube }), context, settings);
  };
  expect(await judge({})).toEqual([]);
  expect(await judge({ access: { off: "read-only" } })).toMatchObject([
    { verdict: "block", fix: expect.stringContaining("skipTrial") },
  ]);
});
