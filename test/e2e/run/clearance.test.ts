// What changes between the gates and the disruption.
import { afterEach, describe, expect, test } from "vitest";
import { nodeState, ON_WORKERS_ONLY, previewFails, rollFails, rolls, startRoll, worker } from "../../drive";
import { sharedFixture } from "../../fixtures";
import { type Lab, startLab } from "../../lab";
import { budget, deployment, nodes, pinnedTo, preferring } from "../../lab/manifests";

const TIMEOUTS = { settle: "0s", drain: "20s", recover: "30s" };
let lab: Lab;

const aimAt = (node: string, more = {}) =>
  lab.setConfig({ version: "v1.13.9", nodes: [node], timeouts: TIMEOUTS, ...more });
const remove = (name: string) => lab.run("kubectl", ["delete", `deploy/${name}`, `pdb/${name}`]).then(lab.settle);

afterEach(() => expect(lab.report().violations).toEqual([]));

describe("before a node goes down", () => {
  sharedFixture(
    async () => {
      const controlPlane = nodes("v1.13.7", "cp-1", "cp-2", "cp-3").map((node) => ({ ...node, ...ON_WORKERS_ONLY }));
      lab = await startLab({ nodes: [...controlPlane, worker("w-1"), worker("w-2")], timing: { boot: 100 } });
    },
    () => lab?.stop(),
  );

  test("pods that keep coming back stop the roll by name, and the node returns to service", async () => {
    const anywhere = { key: "node.kubernetes.io/unschedulable", operator: "Exists" };
    const noSpread = { maxSkew: 9, topologyKey: "kubernetes.io/os", whenUnsatisfiable: "ScheduleAnyway" };
    const spec = { tolerations: [anywhere], topologySpreadConstraints: [noSpread], ...preferring("w-1") };
    await lab.apply([deployment("dns", 2, spec), budget("dns", { minAvailable: 1 })]);
    aimAt("w-1");
    const output = await rollFails(lab);
    expect(output).toContain("default/dns tolerates the cordon and may come back");
    expect(output).toMatch(/pods keep coming back to the cordoned w-1.*default\/dns-/);
    expect(nodeState(lab, "w-1")).toMatchObject({ installs: 0, reboots: 0, cordoned: false });

    aimAt("w-1", { outages: { workloads: ["default/dns"] } });
    await rolls(lab);
    expect(nodeState(lab, "w-1").version).toBe("v1.13.9");
    await remove("dns");
  });

  test("pods that arrive during the install are drained before the reboot", async () => {
    const setCordon = (unschedulable: boolean) => lab.kube("PATCH", "/api/v1/nodes/w-2", { spec: { unschedulable } });
    lab.context.timing.install = 3000;
    aimAt("w-2");
    const up = startRoll(lab);
    await lab.until("the install", () => lab.host("w-2").installs > 0, 60_000);
    lab.context.timing.install = 200;
    await setCordon(false);
    await lab.context.kube.apply([deployment("late", 1, pinnedTo("w-2"))]);
    await lab.until("the pod", () => lab.context.containers.runningOn("w-2").length > 0);
    await setCordon(true);

    const { output } = await up.done;
    expect(output).toMatch(/w-2 is drained again, since it has default\/late-/);
    expect(nodeState(lab, "w-2")).toMatchObject({ version: "v1.13.9", reboots: 1 });
    await setCordon(false);
    await lab.settle();
  });

  test("a member that dies while the API is away is noticed when the API is back", async () => {
    aimAt("cp-2");
    let hasLooked = false;
    let strike: Promise<void> | undefined;
    lab.api.on("call", ({ path }) => {
      if (lab.host("cp-2").installs === 0 || strike) return;
      hasLooked ||= /^\/api\/v1\/nodes(\?(?!.*watch)|$)/.test(path);
      if (!hasLooked || !path.includes("leases/paceline")) return;
      lab.api.vanish(2000);
      strike = lab.failNode("cp-3");
    });
    const up = startRoll(lab);
    await lab.until("the fault", () => strike !== undefined, 60_000);
    await up.waitForOutput(/other nodes to (answer|be in service): cp-3|rebooting/);
    expect(nodeState(lab, "cp-2").reboots).toBe(0);

    await lab.reviveNode("cp-3");
    const { exitCode, output } = await up.done;
    expect(exitCode, output).toBe(0);
  });
});

describe("with Longhorn", () => {
  sharedFixture(
    async () => {
      lab = await startLab({
        nodes: [
          { name: "cp-1", role: "controlplane", version: "v1.13.7", ...ON_WORKERS_ONLY },
          ...["w-1", "w-2", "w-3"].map((name) => worker(name)),
        ],
        longhorn: {
          volumes: [
            { name: "single", replicas: ["w-1"], attachedTo: "w-3" },
            { name: "pair", replicas: ["w-2", "w-3"], attachedTo: "w-3" },
          ],
          settings: { "node-drain-policy": "block-for-eviction-if-contains-last-replica" },
        },
        timing: { boot: 100 },
      });
    },
    () => lab?.stop(),
  );
  const holders = (name: string) => lab.addons.longhorn.volumes.get(name).replicas.map(({ node }) => node);

  test("a namespace that would refuse the trial volume blocks the preview", async () => {
    await lab.run("kubectl", ["-n", "kube-system", "create", "quota", "claims", "--hard=persistentvolumeclaims=0"]);
    const quota = "/api/v1/namespaces/kube-system/resourcequotas/claims";
    await lab.until("the quota", async () => (await lab.kube("GET", quota)).body.status.used);
    aimAt("w-1");
    expect(await previewFails(lab)).toMatch(/would refuse the trial volume.*exceeded quota: claims/);
    await lab.kube("DELETE", quota);

    aimAt("w-1", { namespace: "pacelnie" });
    expect(await previewFails(lab)).toMatch(/would refuse the trial volume.*"pacelnie" not found/);
  });

  test("one that comes to refuse it after the plan stops the roll before the cordon", async () => {
    await lab.run("kubectl", ["create", "namespace", "helpers"]);
    const beforeNode =
      "kubectl -n helpers create quota none --hard=pods=0 && " +
      "kubectl -n helpers wait quota/none --for='jsonpath={.status.used.pods}=0'";
    aimAt("w-1", { namespace: "helpers", hooks: { beforeNode } });
    expect(await rollFails(lab)).toMatch(/would refuse the trial volume.*exceeded quota: none/);
    expect(nodeState(lab, "w-1")).toMatchObject({ installs: 0, cordoned: false });
  });

  test("a last replica that Longhorn moves by itself needs no outage, and a quota on requests admits the trial", async () => {
    await lab.run("kubectl", [
      "-n",
      "kube-system",
      "create",
      "quota",
      "compute",
      "--hard=requests.cpu=9,limits.memory=9Gi",
    ]);
    aimAt("w-1");
    await rolls(lab);
    expect(nodeState(lab, "w-1")).toMatchObject({ version: "v1.13.9", cordoned: false });
    expect(holders("single")).not.toContain("w-1");
  });

  test("moving every replica off the node does not use up the drain's time", async () => {
    const policy = "/apis/longhorn.io/v1beta2/namespaces/longhorn-system/settings/node-drain-policy";
    await lab.kube("PATCH", policy, { value: "block-for-eviction" });
    lab.context.timing.rebuild = 4000;
    aimAt("w-2", { timeouts: { ...TIMEOUTS, drain: "2s" } });
    await rolls(lab);
    expect(holders("pair").sort()).toEqual(["w-1", "w-3"]);
  });
});
