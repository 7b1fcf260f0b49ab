import { expect, test } from "vitest";
import { judgeRemovals } from "../../../../gates/kubernetes/removals";
import { lineOf } from "../../stand-ins/world";
import { Stage } from "../rehearsal/rig";

const server = (version, ...command) => ({ name: "kube-apiserver", node: "cp-1", version, ready: true, command });
const kubelet = (version) => ({ name: "kubelet", node: "cp-1", version, ready: true });
const launch =
  (args, featureGates = []) =>
  (s) =>
    (s.machines["cp-1"].kubelet = { args, featureGates });
const gauge = (release) => (s) =>
  (s.objects["/metrics"] =
    `apiserver_requested_deprecated_apis{group="a.example",removed_release="${release}",resource="things",subresource="",version="v1beta1"} 1\n`);
const podGroups = (items) => (s) => (s.objects["/apis/scheduling.k8s.io/v1alpha2/podgroups"] = { items });
const asIs = () => undefined;

// prettier-ignore
test.each([
  ["nothing removed", asIs, server("v1.32.1", "--cloud-config-other=1"), "v1.33.0"],
  ["a flag", asIs, server("v1.32.1", "--cloud-config=/secret"), "v1.33.0", /^block -: Kubernetes 1.33 has no flag --cloud-config, which is set for kube-apiserver on cp-1 \|/],
  ["the same for a patch", asIs, server("v1.32.1", "--cloud-config=x"), "v1.32.9"],
  ["another component's flag", launch(["--cloud-config=x"]), kubelet("v1.32.1"), "v1.33.0"],
  ["a feature gate", asIs, server("v1.34.3", "--feature-gates=A=true,SizeMemoryBackedVolumes=true"), "v1.35.0", /no feature gate SizeMemoryBackedVolumes/],
  ["an admission plugin", asIs, server("v1.29.3", "--enable-admission-plugins=NodeRestriction,SecurityContextDeny"), "v1.30.0", /no admission plugin SecurityContextDeny/],
  ["a kubelet's flag", launch(["--pod-infra-container-image=x"]), kubelet("v1.34.3"), "v1.35.0", /^block -: .* for kubelet on cp-1/],
  ["a gate in its config, two minors back", launch([], ["DevicePluginCDIDevices"]), kubelet("v1.33.3"), "v1.35.0", /DevicePluginCDIDevices/],
  ["a kubelet that cannot be read", (s) => (s.machines["cp-1"].kubelet = new Error("denied")), kubelet("v1.34.3"), "v1.35.0", /^block cp-1: could not read/],
  ["objects of a removed API", podGroups([{}]), server("v1.36.1"), "v1.37.0", /^block -: .* does not serve scheduling.k8s.io\/v1alpha2\/podgroups/],
  ["the same API with none", podGroups([]), server("v1.36.1"), "v1.37.0"],
  ["a call to a removed API", gauge("1.35"), server("v1.34.3"), "v1.35.0", /^warn -: a client has called a.example\/v1beta1\/things/],
  ["a call to one that goes later", gauge("1.36"), server("v1.34.3"), "v1.35.0"],
  ["a call to one that is only deprecated", gauge(""), server("v1.34.3"), "v1.35.0"],
  ["no permission to look", (s) => (s.allows = () => false), server("v1.34.3"), "v1.35.0", /^warn -: .*removedApis: true/],
  ["a release beyond the table", asIs, server("v1.38.0"), "v1.39.0", /^warn -: .* not in Paceline's table/],
])("%s", async (_name, arrange, component, target, ...expected) => {
  const stage = new Stage(["cp-1"]);
  stage.objects["/metrics"] = "# none\n";
  arrange(stage);
  const findings = await judgeRemovals(stage.view(), [component], target);
  expect(findings.map(lineOf)).toEqual(expected.map((pattern) => expect.stringMatching(pattern)));
});
