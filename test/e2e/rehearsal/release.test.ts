// What a release would do to a node, before the first cordon and after the reboot.
import { expect, it } from "vitest";
import { attemptOn, expectNoChange, previewFails, previews, rollFails, rolls, storedState, worker } from "../../drive";
import { withLab } from "../../lab";
import { schematicId } from "../../lab/talos";

const timeouts = { recover: "3s", settle: "0s" };
const ZFS = schematicId(["zfs"]);

it("finds what the factory lacks and what the node would lose, and names a static pod that the release breaks", async () => {
  const install = { extraKernelArgs: ["net.ifnames=0", "siderolink.api=join-token"] };
  const scenario = {
    nodes: [
      { name: "cp-1", role: "controlplane", version: "v1.13.7", crashingOn: { "v1.13.9": ["kube-scheduler"] } },
      worker("w-1", { firmware: "bios", machineConfig: { machine: { install } }, schematics: { [ZFS]: ["zfs"] } }),
      worker("w-2", { schematic: null }),
      worker("w-3", {
        schematic: null,
        machineConfig: { machine: { install: { image: "registry.example/own/talos:v1.13.7" } } },
      }),
    ],
    registries: { missingVersions: ["v1.14.1"], missingExtensions: { "v1.14.0": ["zfs"] } },
  };
  await withLab(scenario, async (lab) => {
    const configure = (config) => lab.setConfig({ timeouts, outages: { controlPlane: true }, ...config });
    await expectNoChange(lab, async () => {
      configure({ version: "v1.14.0", images: { "w-1": ZFS } });
      const output = await previewFails(lab);
      expect(output).toContain("v1.13.7 -> v1.14.0; gains zfs");
      expect(output).toContain("factory.talos.dev does not have the extension siderolabs/zfs for Talos v1.14.0");
      expect(output).toContain("would drop kernel arguments (net.ifnames, siderolink.api)");
      expect(output).toMatch(
        /no installer image is known for w-2: .* only the image factory.*\n.*Use factory.talos.dev\/metal-installer/,
      );
      expect(output).toContain("registry.example/own/talos:v1.14.0");

      configure({ version: "v1.14.1", nodes: ["cp-1", "w-3"] });
      const missing = await previewFails(lab);
      expect(missing).toContain("factory.talos.dev does not have Talos v1.14.1");
      expect(missing).toContain("registry.example does not have registry.example/own/talos:v1.14.1");
    });

    const { requests } = lab.addons.talos.registries;
    const asked = requests.length;
    const gates = { imageLookup: { off: "no internet" }, releaseChanges: { accept: ["kernel-args"] } };
    configure({ version: "v1.13.9", nodes: ["w-1"], images: { "w-1": ZFS }, gates });
    expect(await rolls(lab)).toContain("the kernel command line of w-1 has lost net.ifnames, siderolink.api");
    expect(attemptOn(lab, "w-1").notes.kernelArgs).toEqual({
      lost: ["net.ifnames", "siderolink.api"],
      gained: [],
      changed: [],
    });
    expect(storedState(lab)).not.toContain("join-token");
    expect(requests).toHaveLength(asked);

    configure({ version: "v1.13.9", nodes: ["cp-1"] });
    const failure = await rollFails(lab);
    expect(failure).toMatch(/has 2 ready, and had 3: kube-scheduler-cp-1 \(CrashLoopBackOff/);
    expect(failure).toContain("to roll back");
    expect(await previews(lab)).toMatch(/static pod kube-system\/kube-scheduler-cp-1 is not ready \(CrashLoopBackOff/);
  });
});
