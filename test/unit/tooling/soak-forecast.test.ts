import { expect, test } from "vitest";
import { mistakes, readForecast } from "../../soak/forecast/compare";

const REDUCED = "      reduced until the node is back: a/api, a/web";
const LOST = "      down for good: a/web";
const BLOCKED = "    error: drainRehearsal: each of a/web, a/db could not be made again: no";

test.each([
  [REDUCED, { reduced: ["a/web"] }, []],
  ["", { reduced: ["a/web"] }, ["a/web lost a pod, and was not named"]],
  [REDUCED, { down: ["a/web"] }, ["a/web went down, and was not named as down"]],
  [REDUCED, { lost: ["a/web"] }, ["a/web stayed short, and was not named as lost"]],
  [REDUCED, { held: ["a/web"] }, ["a/web held the drain up, and was not named"]],
  [`${LOST}\n${BLOCKED}`, { down: ["a/web"], lost: ["a/web"] }, ["a/db blocked, and came back"]],
  ["error: drainRehearsal: a/web would hang the drain: a/other", {}, ["a/web blocked, and was drained"]],
])("the preview %j, when then %j, is wrong in %j", (preview, happened, expected) => {
  const sets = ["reduced", "down", "waited", "lost", "held"].map((key) => [key, new Set(happened[key])]);
  expect(mistakes(readForecast(preview), Object.fromEntries(sets))).toEqual(expected);
});
