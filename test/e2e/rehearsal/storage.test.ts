// Storage that keeps replicas on the nodes, and the order in which its driver stops.
import { expect, it } from "vitest";
import { idleControlPlane, previews, rolls, worker } from "../../drive";
import { withLab } from "../../lab";
import { annotated, deployment, pinnedTo } from "../../lab/manifests";

it("waits for LINSTOR's resync, holds each node where it cannot see that, and stops the driver after its users", async () => {
  const driver = deployment("disks", 1, {
    ...pinnedTo("w-1"),
    containers: [{ name: "csi-attacher", image: "attacher" }],
  });
  const volumes = [{ name: "data", persistentVolumeClaim: { claimName: "data" } }];
  const user = annotated(deployment("db", 1, { ...pinnedTo("w-1"), volumes }), { "lab/stop": "1s" });
  const scenario = {
    nodes: [idleControlPlane(), worker("w-1"), worker("w-2")],
    linstor: { volumes: [{ name: "data", replicas: ["w-1", "w-2"] }], resync: "5s" },
    manifests: [driver, user],
    config: { version: "v1.13.9", timeouts: { settle: "0s" } },
  };
  await withLab(scenario, async (lab) => {
    expect(await rolls(lab)).toContain("LINSTOR volume default/data is SyncTarget");
    expect(lab.report().violations).toEqual([]);
    const stops = lab.history().filter(({ kind, text }) => kind === "pod-stop" && text.startsWith("default/"));
    expect(stops.map(({ text }) => text.replace(/-.*/, ""))).toEqual(["default/db", "default/disks"]);

    await lab.run("kubectl", [
      "-n",
      "piraeus-datastore",
      "delete",
      "deployment",
      "linstor-controller",
      "--cascade=foreground",
    ]);
    lab.setConfig({ operation: "reboot", request: "held", nodes: ["w-1", "w-2"], timeouts: { settle: "5s" } });
    expect(await previews(lab)).toMatch(/no gate watches the CSI driver linstor.csi.linbit.com .* keeps 2 copies/);
    await rolls(lab);
    expect(lab.report().violations).toEqual([]);

    // The referee does see the fault.
    lab.setConfig({ operation: "reboot", request: "hasty", nodes: ["w-1", "w-2"], timeouts: { settle: "0s" } });
    await rolls(lab);
    expect(lab.report().violations[0]).toContain("LINSTOR volume data lost its last up-to-date replica");
  });
});
