import { createRequire } from "node:module";
import { expect, test } from "vitest";
import { chooseGates } from "../../../../gates/all";
import { askGates } from "../../../../gates/verdicts";
import { parseConfig } from "../../../../stacks/config";
import { write } from "../../inventory/helpers";
import { World } from "../core/world";
import { turnOf } from "../data/stand-in";

/** It loads its own copy of zod, as a user's module may. */
const FREEZE = `
const { z } = require(${JSON.stringify(createRequire(import.meta.url).resolve("zod"))});
module.exports = {
  name: "freeze",
  phases: ["pre"],
  options: z.object({ until: z.string().default("Monday") }),
  read: async () => ({}),
  judge: (facts, turn, { until }) => [{ verdict: "block", found: "frozen until " + until, fix: "Wait." }],
};`;

async function ask(gates: object) {
  const choice = await chooseGates(parseConfig({ gateModules: [write({ "freeze.cjs": FREEZE })], gates }));
  const own = { ...choice, gates: choice.gates.filter(({ name }) => name === "freeze") };
  const results = await askGates(own, new World([]).look(), turnOf());
  return results.flatMap(({ findings }) => findings.map(({ found }) => found));
}

test.each([
  ["gets its options' defaults", {}, ["frozen until Monday"]],
  ["takes options", { freeze: { until: "Friday" } }, ["frozen until Friday"]],
  ["can be turned off, with a reason", { freeze: { off: "an urgent patch" } }, []],
])("a gate of the user's own %s", async (_, gates, expected) => {
  expect(await ask(gates)).toEqual(expected);
});

test.each([
  [{ freeze: { until: 5 } }, /^paceline:gates.freeze.until: /],
  [{ freeze: { untl: "Friday" } }, /^paceline:gates.freeze.*untl/],
  [{ freeze: { off: true } }, /^paceline:gates.freeze.off: give the reason/],
  [{ freez: {} }, /^paceline:gates.freez: unknown key. Did you mean "freeze"/],
])("%j is refused by its key", async (gates, problem) => {
  await expect(ask(gates)).rejects.toMatchObject({ problems: [expect.stringMatching(problem)] });
});
