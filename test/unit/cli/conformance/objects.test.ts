import { readdirSync, readFileSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { keyOf, sceneOf } from "../../../../cli/conformance/lists";
import { otherKinds, PARTS, survey } from "../../../../cli/conformance/survey";
import { declaredKinds } from "../../../../cluster/kube/kinds";
import { AccessDenied, ApiError } from "../../../../cluster/util/errors";
import { ceph, cephCluster, hosts, toolbox } from "../../gates/ceph/rook";
import { LonghornWorld } from "../../gates/longhorn/world";
import { standIn } from "../../stand-ins/api";
import { ago, World } from "../../stand-ins/world";
import { faults, matching, PRIVATE, rows, targetOf } from "./rig";

const LONGHORN = "longhorn.io/v1beta2";
const NODES = ["cp-1", "w-1", "w-2"];
const named = (name = PRIVATE, rest = {}) => ({ name, namespace: PRIVATE, ...rest });

/** One test for each row: what it does to the cluster, then a pattern for each row that must be marked. */
function table(part, build, cases, only?) {
  test.each(cases)("%s", async (_name, spoil, ...expected) => {
    const world = build();
    spoil(world);
    expect(await faults(targetOf(world), part, only)).toEqual(matching(expected));
  });
}

describe("every kind that Paceline declares", () => {
  test("is in a module that cli/conformance/lists.ts loads", () => {
    const sources = ["cluster", "gates", "components", "stacks", "cli"].flatMap((folder) =>
      readdirSync(folder, { recursive: true })
        .map((file) => `${folder}/${file}`)
        .filter((path) => path.endsWith(".ts") && path !== "cluster/talos/resources.ts"),
    );
    const calls = sources.flatMap((path) => [
      ...readFileSync(path, "utf8").matchAll(/\b(?:kind\(\s*(?:[^,]+,\s*"(\w+)")?|withFields\((\w+),)/g),
    ]);
    expect(declaredKinds.map(({ plural }) => plural).sort()).toEqual(
      calls.map(([, own, base]) => own ?? base.toLowerCase()).sort(),
    );
  });

  test("is declared once, though a gate may add fields to it", () => {
    const whole = declaredKinds.filter(({ base }) => !base).map(keyOf);
    expect(whole.length).toBeGreaterThan(30);
    expect(whole.filter((key, index) => whole.indexOf(key) !== index)).toEqual([]);
  });

  test("gets a plain check if it has none of its own", () => {
    const certificates = { ...declaredKinds[0], apiVersion: "cert-manager.io/v1", plural: "certificates" };
    const [{ checks }] = otherKinds([...declaredKinds, certificates]);
    expect(checks.at(-1).covers).toEqual(["cert-manager.io/v1/certificates"]);
  });

  test("has a check", () => {
    const covered = PARTS.flatMap(({ checks }) => checks.flatMap(({ covers = [] }) => covers));
    expect(new Set(covered)).toEqual(new Set(declaredKinds.map(keyOf)));
  });
});

describe("Kubernetes's objects", () => {
  function build() {
    const world = new World(NODES);
    for (const node of world.lists["v1/nodes"]) {
      node.status.conditions[0].lastTransitionTime = ago(60);
      node.status.addresses = [{ type: "InternalIP", address: PRIVATE }];
      node.status.nodeInfo.osImage = "Talos (v1.13.7)";
    }
    for (const key of ["apps/v1/deployments", "apps/v1/statefulsets", "autoscaling/v2/horizontalpodautoscalers"])
      world.lists[key] = [];
    world.pod(PRIVATE, "w-1", { labels: { app: "a" }, containers: [] });
    world.budget(PRIVATE, { app: "a" }, { minAvailable: 1 });
    return world;
  }
  const pod = (world) => world.find("v1/pods", PRIVATE);
  table(
    "Kubernetes",
    build,
    [
      ["a cordoned node and one that is down", (w) => (w.cordon("w-1"), w.notReady("w-2"))],
      [
        "no boot ID",
        (w) => delete w.node("w-1").status.nodeInfo.bootID,
        /^nodes: mismatch: .*bootID; not so in 1 of 3/,
      ],
      ["no role label", (w) => (w.node("cp-1").metadata.labels = {}), /^nodes: mismatch: .*role label/],
      ["a new pod phase", (w) => (pod(w).status.phase = PRIVATE), /^pods: mismatch: .*status.phase/],
      [
        "a field of another type, under a key",
        (w) => (pod(w).spec.nodeSelector = { [PRIVATE]: 1 }),
        /^pods: mismatch: pods: spec.nodeSelector.\* is missing or of another type$/,
      ],
      [
        "a field that only one gate's private schema reads",
        (w) =>
          w.add("apps/v1/daemonsets", {
            metadata: named(),
            spec: { template: { spec: { containers: [] } } },
            status: {},
          }),
        /^workloads: mismatch: daemonsets: status.desiredNumberScheduled is missing/,
      ],
      [
        "budgets with no status",
        (w) => delete w.lists["policy/v1/poddisruptionbudgets"][0].status,
        /^budgets: mismatch/,
      ],
      [
        "a kind that is gone",
        (w) => delete w.lists["apps/v1/statefulsets"],
        /^workloads: mismatch: statefulsets are not served/,
      ],
      ["a refusal", (w) => (w.lists["v1/pods"] = new AccessDenied(PRIVATE)), /^pods: unread: denied$/],
      [
        "a status",
        (w) => (w.lists["apps/v1/deployments"] = new ApiError(418, PRIVATE)),
        /^workloads: unread: deployments: HTTP 418$/,
      ],
      ["any other error", (w) => (w.lists["v1/pods"] = new Error(PRIVATE)), /^pods: unread: the read failed$/],
    ],
    ["nodes", "pods", "budgets", "workloads"],
  );
});

describe("Longhorn", () => {
  function build() {
    const world = new LonghornWorld(NODES);
    world.volume(PRIVATE, ["w-1", "w-2"], "w-1");
    world.set("node-drain-policy", "always-allow");
    return world;
  }
  const all = (world, plural) => world.lists[`${LONGHORN}/${plural}`];
  const volume = (world) => world.of("volumes", PRIVATE);
  const publish = (status) => (world) => {
    world.published = { [`${LONGHORN}/engines`]: { properties: { metadata: {}, spec: {}, status } } };
  };
  const fields = { currentState: {}, replicaModeMap: {} };
  table("Longhorn", build, [
    [
      "volumes that are degraded, detached, stuck or new",
      (w) => {
        w.failReplica(PRIVATE, "w-2");
        w.volume("idle", ["w-1"]);
        w.volume("stuck", ["w-1"], "w-2");
        w.failToAttach("stuck");
        w.add(`${LONGHORN}/volumes`, { metadata: named("new"), spec: {} });
      },
    ],
    ["a new state", (w) => (volume(w).status.state = PRIVATE), /^volumes: mismatch: .*known status.state/],
    ["no robustness", (w) => delete volume(w).status.robustness, /^volumes: mismatch: .*robustness/],
    [
      "no claim",
      (w) => ((w.lists["v1/persistentvolumes"][0].spec.claimRef = named()), delete volume(w).status.kubernetesStatus),
      /name its PVC/,
    ],
    [
      "replicas that name no volume",
      (w) => all(w, "replicas").forEach(({ spec }) => delete spec.volumeName),
      /^volumes: mismatch: .*replicas that name/,
      /^replicas: mismatch: .*spec.volumeName/,
    ],
    [
      "no spec.active",
      (w) => all(w, "replicas").forEach(({ spec }) => delete spec.active),
      /^replicas: mismatch: .*active replica/,
    ],
    [
      "disks by another ID",
      (w) => all(w, "replicas").forEach(({ spec }) => (spec.diskID = PRIVATE)),
      /^replicas: .*diskID/,
    ],
    [
      "modes by address",
      (w) => (all(w, "engines")[0].status.replicaModeMap = { [PRIVATE]: "RW" }),
      /^engines: .*replica in RW/,
    ],
    [
      "nodes with no conditions",
      (w) => all(w, "nodes").forEach(({ status }) => delete status.conditions),
      /^nodes: .*Ready/,
    ],
    ["a manager on no node", (w) => delete all(w, "instancemanagers")[0].spec.nodeID, /^instance managers: mismatch/],
    ["a ticket with no type", (w) => w.ticket(PRIVATE, { nodeID: "w-1" }), /^attachment tickets: mismatch/],
    [
      "a setting in other units",
      (w) => w.set("replica-replenishment-wait-interval", "10m"),
      /^settings: .*wait-interval$/,
    ],
    [
      "a renamed field that no object shows",
      publish({ properties: { ...fields, rebuilds: {} } }),
      /^engines: mismatch: engines have no field status.rebuildStatus$/,
    ],
    [
      "a renamed field inside a map",
      publish({ properties: { ...fields, rebuildStatus: { additionalProperties: { properties: { progress: {} } } } } }),
      /no field status.rebuildStatus.\*.isRebuilding$/,
    ],
    ["a schema that allows any field", publish({ properties: fields, "x-kubernetes-preserve-unknown-fields": true })],
  ]);

  test("is absent only if no volume has its driver", async () => {
    const world = new World(NODES);
    expect(await rows(targetOf(world), "Longhorn")).toEqual(["Longhorn: absent: "]);
    world.add("v1/persistentvolumes", {
      metadata: named(),
      spec: { csi: { driver: "driver.longhorn.io", volumeHandle: "a" } },
    });
    expect(await rows(targetOf(world), "Longhorn")).toContain("volumes: mismatch: volumes are not served");
  });

  test("a mismatch that is gone at the second look was a change under way", async () => {
    const world = build();
    const replicas = all(world, "replicas");
    const target = targetOf(world);
    const { list } = target.kube;
    let looks = 0;
    target.kube.list = (kind) => {
      if (kind.plural === "replicas") world.lists[`${LONGHORN}/replicas`] = looks++ === 0 ? [] : replicas;
      return list(kind);
    };
    expect(await faults(target, "Longhorn")).toEqual([]);
    expect(looks).toBe(2);
  });

  test("is not called absent when discovery is refused", async () => {
    const target = targetOf(new World(NODES));
    target.kube.read = () => Promise.reject(new AccessDenied(PRIVATE));
    const [section] = await survey(
      sceneOf(target),
      PARTS.filter(({ title }) => String(title) === "Longhorn"),
    );
    expect(section.result).toBe("unread");
  });
});

describe("Velero", () => {
  function build() {
    const world = new World(NODES);
    for (const plural of ["restores", "backupstoragelocations"]) world.lists[`velero.io/v1/${plural}`] = [];
    const status = { phase: "Completed", startTimestamp: ago(60), expiration: ago(-60) };
    world.backup = world.add("velero.io/v1/backups", { metadata: named(), spec: { storageLocation: PRIVATE }, status });
    return world;
  }
  const upload = { metadata: named(), spec: { sourceNamespace: "a", sourcePVC: "b" }, status: { phase: "Completed" } };
  table("Velero", build, [
    ["a failed backup", (w) => (w.backup.status.phase = "PartiallyFailed")],
    ["a new phase", (w) => (w.backup.status.phase = PRIVATE), /^backups: mismatch: .*known status.phase/],
    ["a renamed phase", (w) => delete w.backup.status.phase, /^backups: mismatch: .*to have a phase/],
    ["an upload with no owner", (w) => w.add("velero.io/v2alpha1/datauploads", upload), /^copies: mismatch: .*owner/],
    [
      "a kind that has moved on",
      (w) => w.add("velero.io/v2/datauploads", upload),
      /^copies: .*only in another version/,
    ],
  ]);
});

describe("the other add-ons", () => {
  const ownerReferences = [
    { apiVersion: "postgresql.cnpg.io/v1", kind: "Cluster", name: PRIVATE, uid: "1", controller: true },
  ];
  const instance = (labels) => (w) =>
    Object.assign(w.pod(PRIVATE, "w-1", { labels, containers: [] }).metadata, { ownerReferences });
  const kured = (lock) => (w) =>
    w.add("apps/v1/daemonsets", {
      metadata: named("kured", { annotations: { "weave.works/kured-node-lock": JSON.stringify(lock) } }),
      spec: { template: { spec: { containers: [{ image: "kured:1" }] } } },
      status: { desiredNumberScheduled: 1 },
    });
  const tuppr = (version, phase) => (w) =>
    w.add(`tuppr.home-operations.com/${version}/talosupgrades`, { metadata: named(), status: { phase } });
  function build() {
    const world = new World(NODES);
    world.lists["apps/v1/statefulsets"] = [];
    return world;
  }
  table("Other add-ons", build, [
    ["a primary", instance({ "cnpg.io/cluster": PRIVATE, "cnpg.io/instanceRole": "primary" })],
    ["an instance with no role", instance({ "cnpg.io/cluster": PRIVATE }), /^CloudNativePG: mismatch/],
    ["a lock that is held", kured({ nodeID: "w-1" })],
    ["a lock in another form", kured({ holder: "w-1" }), /^kured: mismatch/],
    ["tuppr at work", tuppr("v1alpha1", "Draining")],
    ["a new phase of tuppr", tuppr("v1alpha1", PRIVATE), /^tuppr: mismatch: .*phase/],
    ["a new version of tuppr", tuppr("v1", "Draining"), /^tuppr: mismatch: .*only in another version/],
  ]);

  test("are shown as absent", async () => {
    const lines = await rows(targetOf(build()), "Other add-ons");
    expect(lines).toEqual(["CloudNativePG", "kured", "tuppr", "OpenBao"].map((name) => `${name}: absent: `));
  });
});

describe("Rook", () => {
  const down = (message) => cephCluster({ checks: { OSD_DOWN: message } });
  test.each([
    ["an OSD that is down", down("1 osds down"), ceph()],
    ["a refusal to stop", cephCluster(), ceph({ refuse: { "osd ok-to-stop": [16, PRIVATE] } })],
    ["a summary in other words", down(`${PRIVATE} is down`), ceph(), /^clusters: mismatch: .*how many/],
    ["a new health", cephCluster({ health: PRIVATE }), ceph(), /^clusters: mismatch: .*known health/],
    ["no report", { ...cephCluster(), status: {} }, ceph(), /^clusters: mismatch: expected status.ceph$/],
    ["no placement groups", cephCluster(), ceph({ pgs: {} }), /^toolbox: mismatch: .*pgs_by_state/],
    ["another tree", cephCluster(), ceph({ tree: {} }), /^toolbox: mismatch: .*CRUSH/],
    ["an answer that is not JSON", cephCluster(), () => ({ stdout: PRIVATE }), /^toolbox: mismatch: .*unexpected form/],
    ["a failed command", cephCluster(), ceph({ refuse: { status: [1, PRIVATE] } }), /^toolbox: unread/],
  ])("%s", async (_name, cluster, exec, ...expected) => {
    const world = new World([]);
    world.lists["v1/configmaps"] = [];
    for (const object of [cluster, ...hosts(), toolbox("w-1")]) {
      if (object.kind === "Pod") object.spec.containers = [];
      world.add(`${object.apiVersion}/${object.kind.toLowerCase()}s`, object);
    }
    const target = targetOf(world);
    const { ask } = await standIn([], { exec });
    await ask({ read: (view) => void (target.kube.transport = view.cluster.kube.transport) });
    expect(await faults(target, "Rook Ceph")).toEqual(matching(expected));
  });
});
