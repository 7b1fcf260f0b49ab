import { afterEach, describe, expect, test } from "vitest";
import {
  attemptOn,
  holdsLease,
  idleControlPlane,
  nodeState,
  previewFails,
  rollFails,
  rolls,
  runs,
  taintedNodes,
  UP,
  worker,
} from "../../drive";
import { sharedFixture } from "../../fixtures";
import { type Lab, startLab } from "../../lab";
import { deployment } from "../../lab/manifests";

const LEASES = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases";
const CONFIG_MAPS = "/api/v1/namespaces/kube-system/configmaps";
const KURED = "/apis/apps/v1/namespaces/kube-system/daemonsets/kured";

describe("a roll that is interrupted or contested", () => {
  let lab: Lab;
  const aimAt = (...nodes: string[]) => lab.setConfig({ version: "v1.13.9", nodes });
  const kuredLock = async () => (await lab.kube("GET", KURED)).body.metadata.annotations["weave.works/kured-node-lock"];

  sharedFixture(
    async () => {
      const kured = deployment("kured", 0, { containers: [{ name: "kured", image: "kubereboot/kured:1.23.0" }] });
      lab = await startLab({
        nodes: [idleControlPlane(), ...["w-1", "w-2", "w-3", "w-4"].map((name) => worker(name))],
        manifests: [
          deployment(
            "slow",
            1,
            { nodeSelector: { "kubernetes.io/hostname": "w-1" }, terminationGracePeriodSeconds: 600 },
            "never-stops",
          ),
          {
            ...kured,
            kind: "DaemonSet",
            metadata: { name: "kured", namespace: "kube-system" },
            spec: { ...kured.spec, replicas: undefined },
          },
        ],
        timing: { boot: 100 },
      });
    },
    () => lab?.stop(),
  );
  afterEach(() => expect(lab.report().violations).toEqual([]));

  test("Ctrl-C ends a wait, puts the unchanged node back into service, and gives up both locks", async () => {
    aimAt("w-1", "w-4");
    const theirs = { key: "example.org/leaving", effect: "NoExecute", timeAdded: "2026-03-01T12:00:00Z" };
    await lab.kube("PATCH", "/api/v1/nodes/w-4", { spec: { taints: [theirs] } });
    const up = lab.spawn("pulumi", UP);
    await up.waitForOutput("waiting for pods to stop");
    expect(nodeState(lab, "w-1").cordoned).toBe(true);
    expect(await kuredLock()).toContain('"nodeID":"paceline"');
    expect(await taintedNodes(lab)).toEqual(["w-4"]);
    up.interrupt();
    const { exitCode, output } = await up.done;
    expect(exitCode).not.toBe(0);
    expect(output).toMatch(/state: +runs v1.13.7, Ready, in service, not changed/);
    expect(nodeState(lab, "w-1")).toMatchObject({ cordoned: false, installs: 0 });
    expect(await holdsLease(lab)).toBe(false);
    expect(await kuredLock()).toBeUndefined();
    expect((await lab.kube("GET", "/api/v1/nodes/w-4")).body.spec.taints).toEqual([theirs]);
    await lab.kube("PATCH", "/api/v1/nodes/w-4", { spec: { taints: null } });
    const [journalled] = (await lab.kube("GET", `${CONFIG_MAPS}?labelSelector=paceline.dev/journal%3Drun`)).body.items;
    expect(JSON.parse(journalled.data["record.json"]).status).toBe("interrupted");
  });

  test("after the engine is killed in a reboot nothing new starts, and the next update finishes with one install", async () => {
    aimAt("w-2", "w-3");
    lab.host("w-2").spec.faults = ["never-returns"];
    const up = lab.spawn("pulumi", UP);
    await up.waitForOutput("waiting for w-2 to come back");
    expect(await taintedNodes(lab)).toEqual(["w-3"]);
    up.kill("SIGKILL");
    await expect.poll(() => taintedNodes(lab), { timeout: 30_000 }).toEqual([]);
    await lab.reviveNode("w-2");
    await lab.run("pulumi", ["cancel", "--yes"]);
    expect(nodeState(lab, "w-3")).toMatchObject({ cordoned: false, installs: 0 });

    await rolls(lab);
    const upgraded = { version: "v1.13.9", installs: 1, reboots: 1, cordoned: false };
    expect(lab.report().nodes).toMatchObject({ "w-2": upgraded, "w-3": upgraded });
    expect(
      runs(lab)
        .slice(-2)
        .map(({ status }) => status),
    ).toEqual(["interrupted", "succeeded"]);
    const [interrupted] = runs(lab).at(-2).nodes;
    expect(interrupted).toMatchObject({ node: "w-2", status: "interrupted", before: { version: "v1.13.7" } });
    expect(attemptOn(lab, "w-2").before).toEqual(interrupted.before);
  });

  test("another stack's Lease blocks, naming its holder and age, until it has expired", async () => {
    aimAt("w-4");
    const microTime = (ago: number) => new Date(Date.now() - ago).toISOString().replace("Z", "000Z");
    const spec = {
      holderIdentity: "ops/other#1",
      leaseDurationSeconds: 180,
      acquireTime: microTime(600_000),
      renewTime: microTime(0),
    };
    await lab.kube("POST", LEASES, { metadata: { name: "paceline" }, spec });
    expect(await previewFails(lab)).toContain("the Lease is held by stack ops/other, taken 10m ago");

    await lab.kube("PATCH", `${LEASES}/paceline`, { spec: { renewTime: microTime(200_000) } });
    expect(await rolls(lab)).toContain("has expired");
    expect(nodeState(lab, "w-4").version).toBe("v1.13.9");
  });

  test("a second node that fails during the drain keeps the first from going down, even with that gate off", async () => {
    const gates = { nodes: { off: "to leave only the check under the Lease" } };
    lab.setConfig({ operation: "reboot", request: "once", nodes: ["w-4"], gates, timeouts: { recover: "1s" } });
    const { reboots } = nodeState(lab, "w-4");
    const failOther = ({ method, path }) => {
      if (method === "PATCH" && path === "/api/v1/nodes/w-4")
        void lab.kube("PATCH", "/api/v1/nodes/w-3", { spec: { unschedulable: true } });
    };
    lab.api.on("call", failOther);
    expect(await rollFails(lab)).toContain("other nodes to be in service: w-3");
    lab.api.off("call", failOther);
    expect(nodeState(lab, "w-4")).toMatchObject({ reboots, cordoned: false });
  });
});
