import { describe, expect, it } from "vitest";
import { lastRun } from "../../drive";
import { withLab } from "../../lab";

const WORKERS = ["w-1", "w-2", "w-3"];

function scenario(ceph, config) {
  const nodes = [{ name: "cp-1", role: "controlplane" }, ...WORKERS.map((name) => ({ name, role: "worker" }))];
  return {
    nodes: nodes.map((node) => ({ ...node, version: "v1.13.7" })),
    ceph: { osds: { "w-1": 2, "w-2": 1, "w-3": 1 }, ...ceph },
    config: { version: "v1.13.9", nodes: ["w-1", "w-2"], timeouts: { settle: "0s" }, ...config },
  };
}

const UP = ["up", "--yes", "--skip-preview"];
const timeOf = (lab, kind, node) => lab.history().find((event) => event.kind === kind && event.node === node)?.time;

describe("a roll over Rook", () => {
  it("never starts a node on a stale HEALTH_OK", () =>
    // With no budgets and no toolbox, the age of Rook's report is all that stands between the nodes.
    withLab(scenario({ toolbox: false, managePodBudgets: false, recovery: "8s" }), async (lab) => {
      const rook = lab.addons.ceph;
      rook.operatorRuns = false;
      const up = lab.spawn("pulumi", UP);
      const hasEnded = () => up.child.exitCode !== null;
      await lab.until("w-1 to be back in service", () => timeOf(lab, "uncordon", "w-1") || hasEnded());
      await lab.until("Ceph to heal", () => rook.ceph.degradedHosts().length === 0);
      expect(timeOf(lab, "cordon", "w-2"), up.output()).toBeUndefined();

      rook.operatorRuns = true;
      const { exitCode, output } = await up.done;
      expect(exitCode, output).toBe(0);
      expect(lab.report()).toMatchObject({ violations: [], nodes: { "w-2": { version: "v1.13.9", reboots: 1 } } });

      // The referee does notice what a roll that trusted the report would have done.
      for (const node of ["w-1", "w-2"])
        await lab.run("kubectl", ["delete", "pods", "-n", "rook-ceph", "-l", `topology-location-host=${node}`]);
      expect(lab.report().violations).toEqual(["osd.2 was stopped while Ceph was still degraded on w-1"]);
    }));

  it("drains a node with two OSDs through Rook's budgets, and waits for clean placement groups", () =>
    withLab(scenario({ recovery: "3s" }), async (lab) => {
      const { exitCode, output } = await lab.run("pulumi", UP);
      expect(exitCode, output).toBe(0);
      expect(lab.report()).toMatchObject({ violations: [], nodes: { "w-1": { reboots: 1 }, "w-2": { reboots: 1 } } });
      expect(lab.addons.ceph.ceph.degradedHosts()).toEqual([]);
      expect(lastRun(lab).tainted, "w-2 has an OSD").toBeUndefined();
      expect(output).not.toContain("pods may move");
    }));

  it("ends the drain at its deadline when Rook never lifts its budget, naming the pod and the budget", () =>
    withLab(scenario({ faults: ["never-lifts-budget"] }, { timeouts: { drain: "4s" } }), async (lab) => {
      const { exitCode, output } = await lab.run("pulumi", UP);
      expect(exitCode).not.toBe(0);
      expect(output).toMatch(/rook-ceph-osd-[01]-\S+.*budget.* (rook-ceph\/)?rook-ceph-osd(?!-)/);
      const untouched = { installs: 0, reboots: 0, cordoned: false };
      expect(lab.report()).toMatchObject({ violations: [], nodes: { "w-1": untouched, "w-2": untouched } });
    }));
});
