import { expect, test } from "vitest";
import { EMPTY_SCHEMATIC as ID, factoryImage, parseInstallerImage, stockImage } from "../../../../cluster/talos/image";
import { schematicId } from "../../../lab/talos";

const digest = `@sha256:${"ab".repeat(32)}`;

test.each([
  [`factory.talos.dev/metal-installer/${ID}:v1.13.9`, "factory.talos.dev", ID, false, "v1.13.9"],
  [`factory.talos.dev/installer-secureboot/${ID}`, "factory.talos.dev", ID, true, undefined],
  [
    `factory.talos.dev/digital-ocean-installer-secureboot/${ID}:v1.14.0-rc.1${digest}`,
    "factory.talos.dev",
    ID,
    true,
    "v1.14.0-rc.1",
  ],
  [`mirror.example:5000/factory/installer/${ID}:1.13.9`, "mirror.example:5000", ID, false, "v1.13.9"],
  [`mirror.example:5000/installer${digest}`, "mirror.example:5000", undefined, false, undefined],
  ["ghcr.io/siderolabs/installer:v1.13.9", "ghcr.io", undefined, false, "v1.13.9"],
  ["someone/talos:latest", "docker.io", undefined, false, undefined],
])("%s", (reference, registry, schematic, secureBoot, version) => {
  expect(parseInstallerImage(reference)).toMatchObject({ registry, schematic, secureBoot, version });
});

test.each([
  ["metal", false, "metal-installer"],
  ["digital-ocean", true, "digital-ocean-installer-secureboot"],
  ["equinixMetal", false, "installer"],
])("the factory image for %s (Secure Boot: %s) is %s", (platform, secureBoot, name) => {
  expect(factoryImage({ schematic: ID, version: "v1.13.9", secureBoot, platform })).toBe(
    `factory.talos.dev/${name}/${ID}:v1.13.9`,
  );
});

test("the stock installer ends with 1.13", () => {
  expect(stockImage("v1.13.9")).toBe("ghcr.io/siderolabs/installer:v1.13.9");
  expect(stockImage("v1.14.0-rc.1")).toBeUndefined();
});

test("the empty schematic's ID is the hash of an empty customisation", () => {
  expect(schematicId([])).toBe(ID);
});
