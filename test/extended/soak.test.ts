import { expect, test } from "vitest";
import { seedFor, soak } from "../soak/soak";

test("a slice of the soak passes", async () => {
  const seeds = ["kill-everything", "api-loses-replies", "replica-fails", "state-lost"].map(seedFor);
  const outcomes = [];
  for await (const { failure } of soak(seeds)) outcomes.push(failure ?? "ok");
  expect(outcomes).toEqual(seeds.map(() => "ok"));
});
