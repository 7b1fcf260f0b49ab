import { describe, expect, test } from "vitest";
import { sharedFixture, step } from "../../fixtures";
import { type Lab, startLab, withLab } from "../../lab";
import { isReady } from "../../lab/cluster/watch";
import { budget, deployment, job, nodes, pod } from "../../lab/manifests";
import { labTalosctl } from "../../lab/talos/talosctl";

async function succeed(lab: Lab, command: string, ...args: string[]) {
  const { exitCode, output, stdout } = await lab.run(command, args);
  expect(exitCode, output).toBe(0);
  return stdout;
}

const talosctl = (lab: Lab, node: string, ...args: string[]) =>
  succeed(lab, "talosctl", "-n", lab.host(node).address, ...args);

const upgrade = (lab: Lab, node: string, version: string, ...flags: string[]) => {
  const image = lab.addons.talos.node(node).bootloader.running;
  return talosctl(
    lab,
    node,
    "upgrade",
    "--timeout=1m",
    `--image=factory.talos.dev/metal-installer/${image.schematic}:${version}`,
    ...flags,
  );
};

describe("the referee", () => {
  let lab: Lab;
  const kubectl = (...args: string[]) => succeed(lab, "kubectl", ...args);
  const provoked = async (act: () => Promise<unknown>) => {
    const before = lab.report().violations.length;
    await act();
    await lab.settle();
    return lab.report().violations.slice(before);
  };
  const reboot = async (name: string) => {
    await lab.host(name).powerOff();
    await lab.reviveNode(name);
  };

  sharedFixture(
    async () => {
      const guarded = ["first", "second", "third"];
      lab = await startLab({
        nodes: nodes("v1.13.7", "cp-1", "cp-2", "cp-3", "w-1"),
        timing: { boot: 50 },
        manifests: [
          ...guarded.flatMap((name) => [pod(name, { nodeName: "w-1" }), budget(name, { minAvailable: 1 })]),
          deployment("broken", 1, { nodeName: "w-1" }, "crash-loop"),
          job("report"),
        ],
      });
    },
    () => lab?.stop(),
  );

  test("starts with every pod in its final state, and nothing to report", async () => {
    const table = await kubectl("get", "pods");
    expect(table).toMatch(/broken-\S+ +0\/1 +CrashLoopBackOff/);
    expect(table).toMatch(/report-\S+ +0\/1 +Completed/);
    expect(table).toMatch(/first +1\/1 +Running/);
    expect(lab.report()).toMatchObject({ violations: [], changes: 0 });
  });

  test("counts a client's change, but not its dry run or a test's own call", async () => {
    await kubectl("create", "configmap", "a", "--dry-run=server");
    await lab.kube("POST", "/api/v1/namespaces/default/configmaps", { metadata: { name: "b" } });
    await kubectl("create", "configmap", "c");
    expect(lab.report().changes).toBe(1);
  });

  test("reports two nodes out, unless a test took one of them", async () => {
    await lab.kube("PATCH", "/api/v1/nodes/cp-1", { spec: { unschedulable: true } });
    expect(await provoked(() => kubectl("cordon", "cp-2"))).toEqual([]);
    expect(await provoked(() => kubectl("cordon", "cp-3"))).toEqual(["two nodes were out at once: cp-2, cp-3"]);
    await kubectl("uncordon", "cp-1", "cp-2", "cp-3");
  });

  test("lets an eviction pass only if the budget's owner lifted it before the answer, and a deletion never", () => {
    const { referee, budgets } = lab.context;
    const { uid } = budgets.get("default/third").metadata;
    const breachesOf = (method: string, suffix: string, isLifted: boolean) => {
      const before = referee.report().violations.length;
      const onSuccess = referee.beforeCall(method, `/api/v1/namespaces/default/pods/third${suffix}`);
      if (isLifted) referee.liftedBudgets.add(uid);
      onSuccess();
      referee.liftedBudgets.delete(uid);
      return referee.report().violations.length - before;
    };
    expect(breachesOf("POST", "/eviction", true)).toBe(0);
    expect(breachesOf("POST", "/eviction", false)).toBe(1);
    expect(breachesOf("DELETE", "", true)).toBe(1);
  });

  test("reports each harm done to a worker", async () => {
    await step("reports a pod deleted against its budget, unless the config declares that", async () => {
      lab.setConfig({ outages: { budgets: ["default/second"] } });
      expect(await provoked(() => kubectl("delete", "pod", "first", "second", "--wait=false"))).toEqual([
        "pod default/first was removed against its budget default/first",
      ]);
    });

    await step("reports an undrained reboot, and the budget that it breaks", async () => {
      expect(await provoked(() => reboot("w-1"))).toEqual([
        expect.stringMatching(/^w-1 rebooted undrained: it still ran default\/broken-\S+, default\/third$/),
        "pod default/third was removed against its budget default/third",
      ]);
    });

    await step("reports a rollback image lost to a second install", async () => {
      const lost = "w-1 lost its rollback image v1.13.7 to a second install";
      // A budget that allows nothing would hold up talosctl's own drain for good.
      const flags = (await labTalosctl()).drains ? ["--drain=false"] : [];
      expect(await provoked(() => upgrade(lab, "w-1", "v1.13.9", ...flags))).not.toContain(lost);
      expect(await provoked(() => upgrade(lab, "w-1", "v1.13.9", ...flags))).toContain(lost);
    });
  });

  test("judges a control-plane node's reboot by the quorum", async () => {
    await step("has nothing to say of a drained control-plane node's reboot", async () => {
      await kubectl("drain", "cp-1");
      expect(await provoked(() => reboot("cp-1"))).toEqual([]);
      expect(lab.report().nodes["cp-1"]).toEqual({ version: "v1.13.7", installs: 0, reboots: 1, cordoned: true });
    });

    await step("reports lost quorum when a second member goes down, and the cluster recovers", async () => {
      await lab.failNode("cp-2");
      const violations = await provoked(async () => {
        await lab.host("cp-1").powerOff();
        await Promise.all(["cp-1", "cp-2"].map(lab.reviveNode));
      });
      expect(violations).toEqual(["etcd lost quorum when cp-1 went down"]);
      await kubectl("uncordon", "cp-1");
    });

    await step("counts a node that was shut down as out, unless the config parks it while it is off", async () => {
      const second = () => provoked(() => kubectl("cordon", "cp-2")).finally(() => kubectl("uncordon", "cp-2"));
      const twoOut = ["two nodes were out at once: cp-1, cp-2"];
      await kubectl("drain", "cp-1");
      lab.setConfig({ parked: ["cp-1"] });
      expect(await second()).toEqual(twoOut);
      await talosctl(lab, "cp-1", "shutdown", "--force", "--wait=false");
      await lab.until("cp-1 to be off", () => !lab.host("cp-1").up);
      expect(await second()).toEqual([]);
      lab.setConfig({});
      expect(await second()).toEqual(twoOut);
      await lab.reviveNode("cp-1");
      await kubectl("uncordon", "cp-1");
    });
  });
});

test("an unpaced roll with plain talosctl loses volumes, unless it is a talosctl whose drain waits for budgets", () =>
  withLab("test/scenarios/slow-rebuild.yaml", async (lab) => {
    await upgrade(lab, "w-1", "v1.13.9");
    expect(lab.report().violations).toEqual([]);
    await upgrade(lab, "w-2", "v1.13.9");
    const lost = ["volume db lost its last healthy replica", "volume media lost its last healthy replica"];
    expect(lab.report().violations).toEqual((await labTalosctl()).drains ? [] : expect.arrayContaining(lost));
  }));

test("plain talosctl from 1.13.7 to 1.13.8 leaves a volume unable to attach, and rolling back does not cure it", () =>
  withLab("test/scenarios/stale-iscsi-record.yaml", async (lab) => {
    const attachments = lab.context.watch("/apis/storage.k8s.io/v1/volumeattachments");
    const failsOver = (key: string) =>
      lab.until(
        `an attach error over ${key}`,
        () => attachments.all().some(({ status }) => status.attachError?.message.includes(key)),
        30_000,
      );

    await upgrade(lab, "w-1", "v1.13.8");
    await lab.until("the rebuild", () => lab.history().some(({ kind }) => kind === "rebuilt"));
    // The volume moved to the worker that still runs 1.13.7. Send it back.
    await lab.kube("PATCH", "/api/v1/nodes/w-2", { spec: { unschedulable: true } });
    await lab.kube("DELETE", "/api/v1/namespaces/default/pods/db-0");
    await failsOver("Unknown parameter name node.session.conn_reopen_log_freq");

    await talosctl(lab, "w-1", "rollback");
    await failsOver("Unknown parameter name node.session.sess_reopen_log_freq");
    expect(lab.report().nodes["w-1"].version).toBe("v1.13.7");
    expect(isReady(lab.context.pods.get("default/db-0"))).toBe(false);
  }));
