import { expect, it } from "vitest";
import { playCleanly, UPGRADE } from "./rig";

it("gives no steps to a node with nothing to do", async () => {
  const { resources } = await playCleanly({
    wishes: [
      { ...UPGRADE, version: "v1.13.7", nodes: ["w-1", "w-2"] },
      { ...UPGRADE, nodes: ["w-1"] },
    ],
  });
  expect(resources.filter((name) => name.startsWith("Drain"))).toEqual(["Drain roll-w-1"]);
});
