import { dirname, join } from "node:path";
import { symlinkSync } from "node:fs";
import { afterEach, describe, expect, it, vi } from "vitest";
import { readInventory } from "../../../../cluster/inventory";
import { DEFAULT_ID, LONGHORN, LONGHORN_ID, problemsOf, topf, withNodes, write } from "../../stand-ins/files";

const [A, B] = ["a".repeat(64), "b".repeat(64)];
const imageOf = (id, version = "v1.13.9", installer = "factory.talos.dev/metal-installer") =>
  `${installer}/${id}:${version}`;
const fileOf = (top = "", node = "") =>
  `talosVersion: 1.13.9\n${top}\nnodes:\n  - {host: w-1, ip: 192.0.2.21, role: worker, ${node}}\n`;
const first = (...args) => topf(...args).nodes[0];
const installing = (image) => `machine:\n  install:\n    image: ${image}\n`;
const NAMING = 'kind: HostnameConfig\nauto: "off"\nhostname: "{{ .Node.Host }}"\n';
const CIPHERTEXT = '"ENC[AES256_GCM,data:AAAA,type:str]"';

afterEach(() => vi.unstubAllEnvs());

// prettier-ignore
describe("a node's image", () => {
  it.each([
    ["the defaults", fileOf(), {}, imageOf(DEFAULT_ID)],
    ["the cluster's keys", fileOf(`schematicId: ${A}\nfactory: f.example\nplatform: nocloud`), {}, imageOf(A, "v1.13.9", "f.example/nocloud-installer")],
    ["the node's keys", fileOf(`schematicId: ${A}`, `schematicId: ${B}, talosVersion: v1.12.6`), {}, imageOf(B, "v1.12.6")],
    ["Secure Boot, which a node cannot turn off", fileOf("secureboot: true", "secureboot: false"), {}, imageOf(DEFAULT_ID, "v1.13.9", "factory.talos.dev/metal-installer-secureboot")],
    ["empty keys", fileOf('schematicId: ""\nfactory:', 'talosVersion: ""'), {}, imageOf(DEFAULT_ID)],
    ["a schematic file", fileOf('schematicId: "@own/s.yaml"'), { "own/s.yaml": LONGHORN }, imageOf(LONGHORN_ID)],
    ["a patch, with its version", fileOf(`schematicId: ${A}`), { "all/i.yml": installing(imageOf(B, "v1.12.6")) }, imageOf(B, "v1.12.6")],
    ["the node's patch over its role's", fileOf(), { "node/w-1/0.yaml": installing(imageOf(A)), "worker/9.yaml": installing(imageOf(B)) }, imageOf(A)],
    ["the last patch by name, in subfolders too", fileOf(), { "all/b/0.yaml": installing(imageOf(A)), "all/a.yaml": installing(imageOf(B)) }, imageOf(A)],
    ["no patch of another role or node", fileOf(), { "control-plane/a.yaml": installing(imageOf(A)), "node/w-2/a.yaml": installing(imageOf(A)) }, imageOf(DEFAULT_ID)],
    ["a patch in patchesDir", fileOf("patchesDir: p"), { "p/all/a.yaml": installing(imageOf(A)), "all/a.yaml": installing(imageOf(B)) }, imageOf(A)],
    ["a backup of a patch", fileOf(), { "all/a.yaml.bak": installing(imageOf(A)), "all/b.md": installing(imageOf(B)) }, imageOf(A)],
    ["the newer document", fileOf(), { "all/a.yaml": `kind: UnattendedInstallConfig\ninstaller: {image: "${imageOf(A)}"}` }, imageOf(A)],
    ["a template of plain fields", fileOf(`schematicId: ${A}\ndata: {mirror: m.example}`), { "all/a.yaml.tpl": installing("{{ .Data.mirror }}/installer/{{ .SchematicID }}:v{{ .TalosVersion }}") }, imageOf(A, "v1.13.9", "m.example/installer")],
    ["no template that sets only the disk", fileOf(), { "all/a.yaml.tpl": "machine:\n  install:\n    {{- if .Node.Data.disk }}\n    disk: {{ .Node.Data.disk }}\n    {{- else }}\n    disk: /dev/sda\n    {{- end }}\n  kubelet:\n    image: {{ .Data.k | lower }}\n" }, imageOf(DEFAULT_ID)],
    ["a patch that follows a doubtful one", fileOf(), { "all/a.yaml.tpl": installing('{{ env "I" }}'), "worker/a.yaml": installing(imageOf(A)) }, imageOf(A)],
  ])("comes from %s", (_, text, beside, image) => {
    expect(first(text, beside)).toMatchObject({ image, version: image.split(":")[1] });
  });

  it.each([
    ["a computed image", "a.yaml.tpl", installing('{{ env "IMAGE" }}')],
    ["one under a condition", "a.yaml.tpl", `{{- if .Data.gpu }}\n${installing(imageOf(A))}{{- end }}`],
    ["one with a condition in it", "a.yaml.tpl", installing("r.example/i{{ if .Data.x }}-gpu{{ end }}:v1.13.9")],
    ["a computed section", "a.yaml.tpl", "machine:\n  install: {{- toYaml .Data.install | nindent 4 }}\n"],
    ["a computed document", "a.yaml.tpl", "{{ .Data.patch | toYaml }}\n"],
    ["a template that is no YAML", "a.yaml.tpl", `${installing(imageOf(A))}]`],
    ["an encrypted one", "a.sops.yaml", installing(CIPHERTEXT)],
    ["a reference", "a.yaml", installing("ref+vault://talos#image")],
    ["a tag that is no release", "a.yaml", installing("r.example/installer:latest")],
  ])("is not guessed with %s", (_, name, patch) => {
    const { image, problem } = first(fileOf(), { [`all/${name}`]: patch });
    expect(image).toBeUndefined();
    expect(problem).toMatch(new RegExp(`The patch all/${name} .* under images`));
  });

  it("is not guessed from a schematic that is a template, and can be given", () => {
    const files = [fileOf('schematicId: "@s.yaml.tpl"'), { "s.yaml.tpl": "customization: {{ .Data.own }}" }];
    expect(first(...files).problem).toContain("it is a template");
    expect(first(...files, { images: { "w-1": A } }).image).toBe(imageOf(A));
  });

  it("keeps a patch's registry under another version or ID", () => {
    const files = [fileOf(), { "all/a.yaml": installing(imageOf(A, "v1.12.6", "m.example/i")) }];
    expect(first(...files, { version: "v1.13.1" }).image).toBe(imageOf(A, "v1.13.1", "m.example/i"));
    expect(first(...files, { images: { "w-1": B } }).image).toBe(imageOf(B, "v1.12.6", "m.example/i"));
  });
});

describe("a node's name", () => {
  const dotted = "talosVersion: 1.13.9\nnodes: [{host: W-1.example.test, role: worker}]";
  const keepsDomain = (value) => ({ "worker/k.yaml.tpl": `machine: {kubelet: {registerWithFQDN: ${value}}}` });

  it.each([
    ["only a label with no patch", {}, "w-1", true],
    ["the host, if a patch says so", { "all/h.yaml.tpl": NAMING }, "w-1", undefined],
    ["what a legacy patch says", { "all/h.yaml": "machine: {network: {hostname: own}}" }, "own", undefined],
    ["a label if that is conditional", { "all/h.yaml.tpl": `{{ if .Data.x }}\n${NAMING}{{ end }}` }, "w-1", true],
    [
      "whole if the kubelet keeps it",
      { "all/h.yaml.tpl": NAMING, ...keepsDomain(true) },
      "w-1.example.test",
      undefined,
    ],
    ["a label if the kubelet may", { "all/h.yaml.tpl": NAMING, ...keepsDomain("{{ .Data.x }} ") }, "w-1", true],
  ])("is %s", (_, beside, name, nameIsLabel) => {
    expect(first(dotted, beside)).toMatchObject({ name, nameIsLabel, address: "W-1.example.test" });
  });

  it("is never an address", () => {
    const text = "talosVersion: 1.13.9\nnodes: [{host: 192.0.2.1, role: Control-Plane}]";
    expect(first(text)).toMatchObject({ name: "controlplane-1", role: "controlplane", address: "192.0.2.1" });
  });
});

it("gives the Kubernetes version and the addresses that float", () => {
  const vip = '{{- if eq .Node.Role "worker" }}\nkind: Layer2VIPConfig\nname: 192.0.2.9\n{{- end }}';
  const top = "kubernetesVersion: 1.35.2\nclusterEndpoint: https://192.0.2.10:6443";
  expect(topf(fileOf(top), { "all/vip.yaml.tpl": vip })).toMatchObject({
    kubernetesVersion: "v1.35.2",
    virtualAddresses: ["192.0.2.9", "192.0.2.10"],
  });
});

// prettier-ignore
it.each([
  ["no version", "nodes: [{host: w-1, role: worker}]", /talosVersion: missing, and never guessed/],
  ["half a version", fileOf("", "talosVersion: 1.13"), /nodes\[0\].talosVersion: not a full version/],
  ["a role as Talos spells it", "talosVersion: 1.13.9\nnodes: [{host: a, role: controlplane}]", /nodes\[0\].role: write control-plane/],
  ["an address with a prefix", "talosVersion: 1.13.9\nnodes: [{host: a, role: worker, ip: 192.0.2.1/24}]", /nodes\[0\].ip: write/],
  ["an unquoted path", fileOf("schematicId: @s.yaml"), /topf.yaml:2: .* Put the path in quotes/],
  ["a schematic that is not there", fileOf('schematicId: "@s.yaml"'), /s.yaml: no such file/],
  ["a path without its @", fileOf("schematicId: s.yaml"), /schematicId: write an ID of 64 hex digits, or "@"/],
  ["a key in another letter case", fileOf(`schematicID: ${A}`), /schematicID has no effect .* Write schematicId/],
  ["a factory with a scheme", fileOf("factory: https://f.example"), /factory: write a host with no scheme/],
  ["the old key for patches", fileOf("configDir: p"), /configDir: .* Write patchesDir/],
  ["a folder of patches that is not there", fileOf("patchesDir: p"), /patchesDir: no such folder/],
  ["no nodes", "talosVersion: 1.13.9\nnodes:\n  -\n", /nodes: list the cluster's machines/],
  ["too many", `nodes:\n${"  - {host: a, role: worker}\n".repeat(1001)}`, /limit of 1,000 nodes/],
])("refuses %s", (_, text, problem) => {
  expect(problemsOf(() => topf(text))).toEqual([expect.stringMatching(problem)]);
});

it("refuses a patch that is no YAML, and a link to a folder above", () => {
  expect(problemsOf(() => topf(fileOf(), { "all/a.yaml": "a: [" }))).toEqual([expect.stringMatching(/^all\/a.yaml:1/)]);
  const path = write({ "topf.yaml": fileOf(), "all/a.yaml": "" });
  symlinkSync(".", join(dirname(path), "all/self"));
  expect(problemsOf(() => readInventory({ topf: path }))).toEqual([expect.stringContaining("links to a folder above")]);
});

it.each([
  ["talconfig", fileOf(), "topf"],
  ["ansible", fileOf(), "topf"],
  ["topf", withNodes("hostname: w-1"), "talconfig"],
  ["topf", "all: {children: {workers: {hosts: {w-1: }}}}", "ansible"],
])("tells a file given as %s which key it belongs under", (key, text, right) => {
  expect(problemsOf(() => readInventory({ [key]: write({ "f.yaml": text }) }))).toEqual([
    expect.stringContaining(`Give it as inventory.${right}`),
  ]);
});

describe("values that the file hides", () => {
  const install = (programs) => vi.stubEnv("PATH", dirname(write({ ...programs, none: "" })));
  const printing = (text) => `#!/bin/sh\n[ "$1" = eval ] && read -r input\necho '${text}'`;
  const hiding = (ip) => `talosVersion: 1.13.9\nnodes: [{host: w-1, role: worker, ip: ${ip}}]`;

  it("are left alone unless they are needed", () => {
    install({ sops: printing("nodes: [{ip: 192.0.2.1}]") });
    const node = first(`${hiding(CIPHERTEXT)}\ndata: {key: ${CIPHERTEXT}}`, { "all/h.yaml.tpl": NAMING });
    expect(node).toMatchObject({ name: "w-1", address: undefined, image: imageOf(DEFAULT_ID) });
  });

  it("give a label its address", () => {
    install({ sops: printing("nodes: [{ip: 192.0.2.1}]"), vals: printing("value: 192.0.2.2") });
    expect(first(hiding(CIPHERTEXT)).address).toBe("192.0.2.1");
    expect(first(hiding('"ref+sops://secrets.yaml#/ip"')).address).toBe("192.0.2.2");
  });

  it.each([
    [CIPHERTEXT, {}, /is encrypted, and sops is not on PATH/],
    ["ref+vault://v", {}, /talosVersion: is a vals reference, and vals is not on PATH/],
    [
      "ref+vault://v",
      { vals: `${printing("swordfish")} >&2; exit 1` },
      /^(?!.*swordfish).*vals could not look this up/,
    ],
    [CIPHERTEXT, { sops: printing("talosVersion: swordfish") }, /^(?!.*swordfish).*not a full version/],
  ])("are an error when %s is needed and cannot be had", (version, programs, problem) => {
    install(programs);
    const text = `talosVersion: ${version}\nnodes: [{host: w-1, role: worker}]`;
    expect(problemsOf(() => topf(text))).toEqual([expect.stringMatching(problem)]);
  });
});

it("adds the nodes that the provider lists, and fails if it does", () => {
  const text = fileOf("clusterName: home\nnodesProvider: ./list");
  const list = '#!/bin/sh\necho "- {host: $1-$2, role: control-plane}"';
  expect(topf(text, { list }).nodes.map(({ name }) => name)).toEqual(["w-1", "nodes-home"]);
  expect(problemsOf(() => topf(text, { list: "#!/bin/sh\nexit 3" }))).toEqual([
    expect.stringContaining("nodesProvider: ./list failed (exit code 3)"),
  ]);
});
