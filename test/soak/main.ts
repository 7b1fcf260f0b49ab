// npm run soak -- [SEED...] [--count N] [--without GATE] [--random | --forecast]
import { parseArgs } from "node:util";
import { forecastSoak } from "./forecast";
import { randomSoak } from "./random";
import { soak } from "./soak";

const { values, positionals } = parseArgs({
  options: {
    count: { type: "string", default: "100" },
    without: { type: "string", multiple: true },
    random: { type: "boolean" },
    forecast: { type: "boolean" },
  },
  allowPositionals: true,
});
const seeds = positionals.length > 0 ? positionals.map(Number) : [...Array(Number(values.count)).keys()];
if (!seeds.every(Number.isInteger)) throw new Error("A seed is a whole number.");

async function main(): Promise<void> {
  let [passed, failed, last] = [0, 0, performance.now()];
  const totals: Record<string, number> = {};
  const outcomes = values.forecast
    ? forecastSoak(seeds, totals, values.without)
    : values.random
      ? randomSoak(seeds)
      : soak(seeds, values.without);
  for await (const { seed, summary, failure } of outcomes) {
    console.log(
      `${failure ? "FAIL" : "ok  "} ${seed}: ${summary} (${Math.round((performance.now() - last) / 1000)} s)`,
    );
    if (failure) console.log(failure);
    if (failure) failed++;
    else passed++;
    last = performance.now();
  }
  for (const [what, count] of Object.entries(totals)) console.log(`${count} workloads ${what}`);
  console.log(`${passed} passed, ${failed} failed`);
  process.exitCode = Number(failed > 0);
}

void main();
