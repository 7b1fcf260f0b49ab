// npm run soak -- [SEED...] [--count N] [--without GATE]
import { parseArgs } from "node:util";
import { soak } from "./soak";

const { values, positionals } = parseArgs({
  options: { count: { type: "string", default: "100" }, without: { type: "string", multiple: true } },
  allowPositionals: true,
});
const seeds = positionals.length > 0 ? positionals.map(Number) : [...Array(Number(values.count)).keys()];
if (!seeds.every(Number.isInteger)) throw new Error("A seed is a whole number.");

process.env.LAB_QUICK_START = "yes";

async function main(): Promise<void> {
  let [failed, last] = [0, performance.now()];
  for await (const { seed, summary, failure } of soak(seeds, values.without)) {
    console.log(
      `${failure ? "FAIL" : "ok  "} ${seed}: ${summary} (${Math.round((performance.now() - last) / 1000)} s)`,
    );
    if (failure) console.log(failure);
    failed += Number(!!failure);
    last = performance.now();
  }
  console.log(`${seeds.length - failed} passed, ${failed} failed`);
  process.exitCode = Number(failed > 0);
}

void main();
