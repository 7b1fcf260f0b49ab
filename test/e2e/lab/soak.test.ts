import { expect, test } from "vitest";
import { forecastSoak } from "../../soak/forecast";
import { seedFor, soak } from "../../soak/soak";

test.each([
  [["kill-everything", "api-loses-replies", "replica-fails", "state-lost"]],
  [["kill-provider", "unrelated-resource-fails", "state-unwritable", "clock-is-off"]],
])("the soak passes with %j", async (faults) => {
  const seeds = faults.map(seedFor);
  const outcomes = [];
  for await (const { failure } of soak(seeds)) outcomes.push(failure ?? "ok");
  expect(outcomes).toEqual(seeds.map(() => "ok"));
});

test("the preview's forecast holds on drawn clusters", async () => {
  const outcomes = [];
  for await (const { failure } of forecastSoak([0, 1], {})) outcomes.push(failure ?? "ok");
  expect(outcomes).toEqual(["ok", "ok"]);
});
