// npm run bench. docs/development/benchmark.md has the flags and the method.
import { availableParallelism, cpus, loadavg, totalmem } from "node:os";
import { largeRoll, smallRoll } from "./idle";
import { type Options, parseOptions } from "./options";
import { peerRoll, peerRollWithNoWait } from "./peer";
import { previewMemory, previewTime, usedPreviewTime } from "./preview";
import { repeatedRuns } from "./repeat";
import { type Figure, figureTable, type Result } from "./results";
import { realisticWaits } from "./waits";

const MEASURES = new Map<string, (options: Options) => Promise<Result>>([
  ["preview-6", previewTime(6)],
  ["preview-30", previewTime(30)],
  ["preview-100", previewTime(100)],
  ["memory", previewMemory],
  ["preview-used", usedPreviewTime],
  ["idle-10", smallRoll],
  ["idle-100", largeRoll],
  ["topf", peerRoll],
  ["topf-no-wait", peerRollWithNoWait],
  ["waits", realisticWaits],
  ["repeat", repeatedRuns],
]);
const GROUPS = {
  preview: ["preview-6", "preview-30", "preview-100"],
  all: [...MEASURES.keys()].filter((name) => name !== "repeat"),
};

const print = (...blocks: string[]) => console.log(`${blocks.join("\n\n")}\n`);

/** Prints each result as soon as it is known. A measure that fails costs none of the others. Gives the exit code. */
async function main(): Promise<number> {
  const options = parseOptions(process.argv.slice(2), [...MEASURES.keys()], GROUPS);
  const [started, load] = [Date.now(), loadavg()[0]!];
  const all: Figure[] = [];
  const printed = new Set<string>();
  const take = ({ figures, details }: Result) => {
    all.push(...figures);
    for (const { message } of new Set(figures.flatMap(({ errors = [] }) => errors))) console.error(message);
    print(figureTable(figures), ...details.filter((block) => !printed.has(block)));
    for (const block of details) printed.add(block);
  };
  for (const name of options.measures) {
    print(`## ${name}`);
    try {
      take(await MEASURES.get(name)!(options));
    } catch (error) {
      take({ figures: [{ measure: name, result: "failed to run", errors: [error as Error] }], details: [] });
    }
  }
  const hardware =
    `${availableParallelism()} cores of ${cpus()[0]?.model}, ${Math.round(totalmem() / 2 ** 30)} GiB, ` +
    `Node ${process.version}. The load average was ${load.toFixed(1)} at the start, ` +
    `and the benchmark took ${Math.round((Date.now() - started) / 1000)} s.`;
  const caveat = options.scale === 1 ? [] : [`This is scale ${options.scale}. The targets are set for scale 1.`];
  print("## All figures", figureTable(all), ...caveat, hardware);
  return all.some(({ errors }) => errors) ? 1 : 0;
}

main().then(
  (exitCode) => process.exit(exitCode),
  (error: Error) => {
    console.error(error.message);
    process.exit(2);
  },
);
