// Through a proxy, against the lab's factory and registry.
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, beforeAll, expect, onTestFinished, test, vi } from "vitest";
import { imageLookupGate as gate } from "../../../../gates/talos/image-lookup";
import { createPki } from "../../../lab/cluster/pki";
import { registryTerms } from "../../../lab/scenario";
import { startRegistries } from "../../../lab/services/registries";
import { Registry, schematicId } from "../../../lab/talos/registry";
import { Stage } from "../rehearsal/rig";

const ISCSI = schematicId(["iscsi-tools"]);
const RENAMED = "c".repeat(64);
const factory = (id = ISCSI) => `factory.example/metal-installer/${id}:v1.13.9`;
const OWN = "registry.example/talos/installer:v1.13.9";

const folder = mkdtempSync(join(tmpdir(), "paceline-registries-"));
let pki;
beforeAll(async () => void (pki = await createPki(join(folder, "pki"))));
afterAll(() => rmSync(folder, { recursive: true }));

async function ask(image, terms, { config, ...context } = {}) {
  const registry = new Registry([{ schematics: { [RENAMED]: ["i915-ucode"] } }], registryTerms.parse(terms));
  const registries = await startRegistries(registry, pki, folder);
  onTestFinished(() => (registries.stop(), void vi.unstubAllEnvs()));
  vi.stubEnv("HTTPS_PROXY", registries.env.ALL_PROXY);
  // A process cannot be given another authority once it has started.
  vi.stubEnv("NODE_TLS_REJECT_UNAUTHORIZED", "0");
  const stage = new Stage();
  for (const machine of Object.values(stage.machines)) machine.config = config;
  const subjects = ["w-1", "w-2"].map((name) => ({ name, target: { version: image.replace(/.*:/, ""), image } }));
  return { ...(await stage.judge(gate, { subjects, ...context })), requests: registries.requests };
}

const noSuchVersion = { missingVersions: ["v1.13.9"] };
const mirror = { config: "machine: { registries: { mirrors: { registry.example: {} } } }" };

// prettier-ignore
test.each([
  ["a factory's image", factory(), {}, {}],
  ["a version that it lacks", factory(), noSuchVersion, {}, /^block -: factory.example does not have Talos v1.13.9 \| .* newest of 1.13 is v1.13.99/],
  ["a version that it has withdrawn", factory(), { withdrawn: ["v1.13.9"] }, {}, /^block -: .* which was withdrawn/],
  ["a schematic that was never uploaded", factory(), { missingSchematics: [ISCSI] }, {}, /^block -: .* does not have the schematic/],
  ["an extension that the release lacks", factory(), { missingExtensions: { "v1.13.9": ["iscsi-tools"] } }, {}, /^block -: .* extension siderolabs\/iscsi-tools for Talos v1.13.9/],
  ["an extension under its old name", factory(RENAMED), { missingExtensions: { "v1.13.9": ["i915-ucode"] } }, {}],
  ["a factory out of reach", factory(), { unreachable: true }, {}, /^warn -: could not look up .*gates.imageLookup.off/],
  ["a registry's image", OWN, {}, {}],
  ["one that it lacks", OWN, noSuchVersion, {}, /^block -: registry.example does not have registry.example\/talos\/installer:v1.13.9/],
  ["the same where the nodes have a mirror", OWN, noSuchVersion, mirror, /^warn -: .* the nodes' mirror may/],
  ["a factory's image under a mirror's prefix", `registry.example/cache/metal-installer/${ISCSI}:v1.13.9`, noSuchVersion, {}, /^block -: .* does not have registry.example\/cache/],
  ["a private registry", OWN, { private: ["registry.example"] }, {}, /^warn -: .* without a login/],
])("%s", async (_name, image, terms, context, ...expected) => {
  expect((await ask(image, terms, context)).findings).toEqual(expected.map((pattern) => expect.stringMatching(pattern)));
});

test("the factory is asked once for all nodes, and never for the image, which it would build", async () => {
  expect((await ask(factory(), {})).requests).toEqual(
    ["versions", `schematics/${ISCSI}`, "version/v1.13.9/extensions/official"].map((path) => `factory.example/${path}`),
  );
});

test.each([{ survey: false }, { operation: "rollback" }])("nothing is asked with %j", async (context) => {
  expect(await ask(factory(), {}, context)).toMatchObject({ applies: false, requests: [] });
});
