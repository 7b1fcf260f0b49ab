import { expect, it } from "vitest";
import { connectionConfigOf, imageOverrideOf } from "../../../../components/config/connection";
import { parseConfig } from "../../../../components/config/parse";
import { LONGHORN, LONGHORN_ID, problemsOf, withNodes, write } from "../../stand-ins/files";

const OTHER_ID = "ab".repeat(32);
const targetOf = (config, nodeName = "w-1") =>
  imageOverrideOf(parseConfig(config))({ nodeName, platform: "aws", secureBoot: true }, "v1.13.9");
const file = (text) => write({ "f.yaml": text });

it("a schematic file gives every node its ID and extensions, in the node's own flavour", () => {
  expect(targetOf({ schematic: file(LONGHORN) })).toEqual({
    image: `factory.talos.dev/aws-installer-secureboot/${LONGHORN_ID}:v1.13.9`,
    schematic: LONGHORN_ID,
    extensions: ["iscsi-tools", "util-linux-tools"],
  });
});

it("one image serves every node that `images` does not name", () => {
  const config = { image: "registry.example/installer", images: { "w-2": OTHER_ID } };
  expect(targetOf(config).image).toBe("registry.example/installer:v1.13.9");
  expect(targetOf(config, "w-2").schematic).toBe(OTHER_ID);
  expect(targetOf({ schematic: file(LONGHORN), images: config.images }, "w-2")).not.toHaveProperty("extensions");
});

it.each([
  [() => targetOf({ schematic: file("customization: {owner: me}") }), /cannot be computed .* paceline:image/],
  [() => targetOf({ schematic: file(withNodes("hostname: a")) }), /Give it as inventory.talconfig/],
  [() => connectionConfigOf(parseConfig({ inventory: { topf: file(LONGHORN) } })), /Give it as paceline:schematic/],
  [() => connectionConfigOf(parseConfig({ image: OTHER_ID, schematic: "s.yaml" })), /image and paceline:schematic/],
  [() => connectionConfigOf(parseConfig({ image: OTHER_ID, inventory: { topf: "t" } })), /Keep one/],
])("refusal %# names the fix", (read, problem) => {
  expect(problemsOf(read)).toEqual([expect.stringMatching(problem)]);
});
