import { expect, test } from "vitest";
import { stringify } from "yaml";
import { releaseChangesGate as gate } from "../../../../gates/talos/release-changes";
import { Stage } from "../rehearsal/rig";
import { table } from "../rehearsal/table";

const configOf = (legacy, ...others) =>
  [{ version: "v1alpha1", ...legacy }, ...others].map((each) => stringify(each)).join("---\n");
const node =
  (facts, config, saved?, name = "w-1") =>
  (s) => (Object.assign(s.machines[name].facts, facts), Object.assign(s.machines[name], { config, saved }));
const to = (version, more = {}, name = "w-1") => ({ subjects: [{ name, target: { version } }], ...more });
const patch = to("v1.13.9");

const withArgs = (more?) =>
  configOf({ machine: { install: { extraKernelArgs: ["net.ifnames=0", "siderolink.api=secret"], ...more } } });
const grub = { bootedWithUki: false };
const volume = (source) => (s) =>
  s.add("v1/persistentvolumes", { metadata: { name: "old" }, spec: { claimRef: {}, ...source } });
const hostPath = (path) => (s) => s.pod("plugin", "w-2", { volumes: [{ name: "v", hostPath: { path } }] });
const isolating = configOf({}, { kind: "SecurityProfileConfig", workloadIsolation: true });
const on14 = { version: "v1.14.2" };
const ipvs =
  (proxy, own = configOf({})) =>
  (s) => (node({}, proxy, undefined, "cp-1")(s), node(on14, own)(s));
const legacyIpvs = configOf({ cluster: { proxy: { mode: "ipvs" } } });

// prettier-ignore
table([
  ["an ordinary patch", node({}, configOf({})), patch],
  ["kernel arguments under GRUB", node(grub, withArgs()), patch, /^block w-1: the upgrade would drop kernel arguments \(net.ifnames, siderolink.api\), since.*accept: \[kernel-args\]/s],
  ["the same, accepted", node(grub, withArgs()), to("v1.13.9", { options: { accept: "Kernel-Args" } }), /^warn w-1/],
  ["the same from 1.12, whose call passes them on", node({ ...grub, version: "v1.12.6" }, withArgs()), patch],
  ["the same under systemd-boot, which never had them", node({ bootedWithUki: true }, withArgs()), patch],
  ["the same with the UKI's command line", node(grub, withArgs({ grubUseUKICmdline: true })), patch],
  ["the same for a reboot", node(grub, withArgs()), { operation: "reboot" }],
  ["a staged config in which talosctl has written blanks", node({}, configOf({ machine: { env: {} } }), configOf({ machine: { env: { A: "1" }, certSANs: [], kubelet: { image: "", extraArgs: null } } })), patch, /^warn w-1: .* which changes machine.env \|/],
  ["a staged config", node({}, configOf({ machine: { env: {} } }), configOf({ machine: { env: { A: "1" } } }, { kind: "HostnameConfig" })), patch, /^warn w-1: the reboot activates a staged machine config, which changes machine.env, HostnameConfig \|/],
  ["the same for a reboot", node({}, configOf({}), configOf({ debug: true })), { operation: "reboot" }, /^warn w-1: .* debug/],
  ["a saved config that differs only in a comment", node({}, configOf({}), `# applied\n${configOf({})}`), patch],
  ["a config that cannot be read", (s) => s.silence("w-1"), patch, /^block w-1: could not read the machine config/],
  ["etcd's port", node({}, configOf({}), undefined, "cp-1"), to("v1.14.0", {}, "cp-1"), /^warn cp-1: .* 2379 to 2383/],
  ["the same with a metrics port", node({}, configOf({ cluster: { etcd: { extraArgs: { "listen-metrics-urls": "http://[::]:2381" } } } }), undefined, "cp-1"), to("v1.14.0", {}, "cp-1")],
  ["a FlexVolume", volume({ flexVolume: {} }), to("v1.14.0"), /^block w-1: .* FlexVolume, which is used by volume old/],
  ["the same before 1.14", volume({ flexVolume: {} }), patch],
  ["its host path", hostPath("/usr/libexec/kubernetes/kubelet-plugins"), to("v1.14.0"), /^block w-1: .* pod app\/plugin/],
  ["another host path", hostPath("/usr/libexec/kubernetes-other"), to("v1.14.0")],
  ["in-tree iSCSI, on the way to 1.14", volume({ iscsi: {} }), to("v1.14.0"), /^warn w-1: workloadIsolation, which a config generated/],
  ["the same, with isolation staged", (s) => (volume({ iscsi: {} })(s), node(on14, configOf({}), isolating)(s)), { operation: "reboot" }, /staged machine config/, /^block w-1: workloadIsolation, which the staged config/],
  ["IPVS", ipvs(legacyIpvs), to("v1.15.0"), /^block w-1: kube-proxy runs in IPVS mode/],
  ["the same in its own document", ipvs(configOf({}, { kind: "KubeProxyConfig", mode: "ipvs" })), to("v1.15.0"), /^block/],
  ["the same with no kube-proxy", ipvs(configOf({ cluster: { proxy: { mode: "ipvs", disabled: true } } })), to("v1.15.0")],
  ["the same with the module", ipvs(legacyIpvs, configOf({}, { kind: "KernelModuleConfig", name: "ip_vs" })), to("v1.15.0")],
], gate, () => new Stage(["cp-1", "w-1", "w-2"]));

test("no value of the config is shown", async () => {
  const stage = new Stage();
  node(grub, withArgs(), withArgs({ disk: "secret" }))(stage);
  const { findings } = await stage.judge(gate, patch);
  expect(findings).toHaveLength(2);
  expect(findings.join()).not.toContain("secret");
});
