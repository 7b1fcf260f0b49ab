import { expect, test } from "vitest";
import { describeChange, imageFor } from "../../../../components/steps/install/images";

const [ID, OTHER] = ["a", "b"].map((digit) => digit.repeat(64));
const STOCK = "ghcr.io/siderolabs/installer";
const OWN = "registry.example/talos/installer";
const DIGEST = `@sha256:${OTHER}`;

function imageAfter(declared, schematic, version = "v1.13.9", like?) {
  const machine = { kind: "talos", config: async () => JSON.stringify({ machine: { install: { image: declared } } }) };
  return imageFor(machine, { schematic, secureBoot: false, platform: "metal" }, version, like);
}

test.each([
  [undefined, undefined, `${STOCK}:v1.13.9`],
  [`${STOCK}:v1.12.0`, undefined, `${STOCK}:v1.13.9`],
  [`${STOCK}:v1.12.0`, ID, `factory.talos.dev/metal-installer/${ID}:v1.13.9`],
  [`${OWN}:v1.13.7`, undefined, `${OWN}:v1.13.9`],
  [`${OWN}:v1.13.7`, ID, `${OWN}:v1.13.9`],
  [`${OWN}:v1.13.7${DIGEST}`, undefined, `${OWN}:v1.13.9`],
  [`${OWN}:v1.13.9${DIGEST}`, undefined, `${OWN}:v1.13.9${DIGEST}`],
  [`${OWN}/${ID}:v1.13.7`, ID, `${OWN}/${ID}:v1.13.9`],
  [`${OWN}/${OTHER}:v1.13.7`, ID, `${OWN}/${ID}:v1.13.9`],
  [`${OWN}:v1.13.7-mine`, undefined, undefined],
  [`${OWN}:latest`, ID, undefined],
  [`${OWN}${DIGEST}`, undefined, undefined],
])("after %s, on the schematic %s, comes %s", async (declared, schematic, image) => {
  expect(await imageAfter(declared, schematic)).toBe(image);
});

test("the way back from one's own installer is one's own installer", async () => {
  const like = { version: "v1.13.9", image: `${OWN}:v1.13.9` };
  expect(await imageAfter(`${STOCK}:v1.12.0`, undefined, "v1.13.7", like)).toBe(`${OWN}:v1.13.7`);
});

test.each([
  [ID, undefined, "v1.13.7 -> v1.13.9"],
  [OTHER, ["i915", "zfs"], "v1.13.7 -> v1.13.9; gains zfs; loses drbd"],
  [OTHER, ["drbd", "i915"], "v1.13.7 -> v1.13.9; another schematic, with the same extensions"],
  [OTHER, undefined, "v1.13.7 (schematic aaaaaaaa) -> v1.13.9 (schematic bbbbbbbb)"],
])("a change to %s with %j reads %s", (schematic, extensions, text) => {
  const from = { version: "v1.13.7", schematic: ID, extensions: ["drbd", "i915-ucode"] };
  expect(describeChange(from, { version: "v1.13.9", schematic, extensions })).toBe(text);
});
