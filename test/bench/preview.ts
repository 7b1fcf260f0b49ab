// The time and memory of a preview, as the stock program and as a user's own.
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { parse, stringify } from "yaml";
import type { Lab } from "../lab";
import { discover } from "../lab/longhorn/iscsi";
import { type Checkout, followModules, install, otherCheckout, THIS_CHECKOUT } from "./checkout";
import { followUsage, observe, type Observed, requireNoViolation, type Usage } from "./observe";
import type { Options } from "./options";
import {
  atMost,
  callTable,
  compare,
  megabytes,
  type Quantity,
  type Result,
  seconds,
  sum,
  table,
  type Target,
} from "./results";
import { alternate, type Entry, median, samplesOf, type Series } from "./rounds";
import { cluster, FROM_VERSION, inLab, QUICK_TIMING, scaled } from "./scenarios";
import { paceline, rollWith } from "./tools";

/** With a pod for each volume, and Longhorn's two, a node has 30 pods. */
const PER_NODE = { volumesPerNode: 10, statelessPodsPerNode: 18, podsPerDeployment: 18 };
const RECORDS_PER_NODE = 50;
/** By the number of nodes. */
const ROUNDS = { 6: 5, 30: 3, 100: 3 };
const NEXT_VERSION = "v1.13.10";

const OWN_MAIN = "index.js";
const OWN_PROGRAM = `const pulumi = require("@pulumi/pulumi");
const { Roll } = require("paceline");

const roll = new Roll("roll", { version: new pulumi.Config("paceline").require("version") });
module.exports = { status: roll.status, runs: roll.runs };
`;

interface Preview extends Observed {
  contestant: string;
  /** When the first row that follows the survey was printed. */
  rowsFrom: number;
  usage: Usage[];
}

const used = (key: "peakBytes" | "processorTime", { usage }: Preview, ...roles: Usage["role"][]) =>
  sum(usage.filter(({ role }) => roles.includes(role)).map((process) => process[key]));

const TIME: Quantity<Preview> = { of: ({ from, to }) => to - from, format: seconds };
const MEMORY: Quantity<Preview> = { of: (run) => used("peakBytes", run, "program", "provider"), format: megabytes };
const BREAKDOWN: [string, Quantity<Preview>][] = [
  ["Start-up", { of: ({ from, calls }) => calls[0]!.time - from, format: seconds }],
  ["Survey", { of: ({ calls, rowsFrom }) => rowsFrom - calls[0]!.time, format: seconds }],
  ["Pulumi's rows", { of: ({ rowsFrom, to }) => to - rowsFrom, format: seconds }],
  ["**All**", TIME],
  ...(["program", "provider", "engine", "other"] as const).flatMap((role): [string, Quantity<Preview>][] => [
    [`Processor time: ${role}`, { of: (run) => used("processorTime", run, role), format: seconds }],
    [`Peak memory: ${role}`, { of: (run) => used("peakBytes", run, role), format: megabytes }],
  ]),
  ["Processor time: the lab's nodes", { of: ({ labTime }) => labTime, format: seconds }],
  ["API calls", { of: ({ calls }) => calls.length, format: String }],
];

function addLeftoverRecords(lab: Lab): void {
  for (const { disk } of lab.hosts)
    for (let count = readdirSync(join(disk, "var/lib/iscsi/nodes")).length; count < RECORDS_PER_NODE; count++)
      discover({ disk, version: FROM_VERSION }, `deleted-${count}`, "127.1.0.1");
}

async function timePreview(lab: Lab, contestant: string, env?: Record<string, string>): Promise<Preview> {
  let following: Promise<Usage[]> | undefined;
  let firstRowAt: Promise<number> | undefined;
  const run = await observe(lab, () => {
    const command = lab.spawn("pulumi", ["preview"], { env });
    following = followUsage(command);
    firstRowAt = command.waitForOutput(/paceline:(Cluster|Begin) /).then(Date.now, () => NaN);
    return command;
  });
  requireNoViolation(lab);
  const [usage, rowsFrom] = [await following!, await firstRowAt!];
  const steps = run.stdout.match(/paceline:Upgrade /g)?.length ?? 0;
  if (steps < lab.hosts.length) throw new Error(`The preview leaves nodes out:\n${run.stdout}`);
  if (!usage.some(({ role }) => role === "program")) throw new Error("The program was not found in /proc.");
  return { ...run, contestant, rowsFrom, usage };
}

/** Its first turn begins with a warm-up, which also shows whose code it runs. */
function entry(lab: Lab, checkout: Checkout, isOwnProgram: boolean, rounds: number): Entry<Preview> {
  const name = `${checkout.name}, ${isOwnProgram ? "own" : "stock"}`;
  const projectFile = join(lab.projectDir, "Pulumi.yaml");
  const project = { ...(parse(readFileSync(projectFile, "utf8")) as object), ...(isOwnProgram && { main: OWN_MAIN }) };
  async function run(round: number) {
    install(lab, checkout);
    writeFileSync(projectFile, stringify(project));
    if (round === 0) {
      const { env, check } = followModules(lab, checkout);
      await timePreview(lab, name, env);
      check();
    }
    return timePreview(lab, name);
  }
  return { name, rounds, run };
}

interface Previews {
  /** Such as `6 nodes`. */
  subject: string;
  /** This checkout's and the other's as the stock program, then as a user's own. */
  series: Series<Preview>[];
  /** One block of Markdown. */
  details: string;
}

const fullCluster = (nodes: number) => ({
  ...cluster({ nodes, ...PER_NODE }, QUICK_TIMING),
  files: { [OWN_MAIN]: OWN_PROGRAM },
});

/** `labs` are this checkout's and the other's. */
async function takeTurns(subject: string, labs: [Lab, Lab], options: Options, rounds: number): Promise<Previews> {
  labs.forEach(addLeftoverRecords);
  const checkouts = [THIS_CHECKOUT, otherCheckout(options)];
  const series = await alternate(
    [false, true].flatMap((isOwnProgram) =>
      checkouts.map((checkout, i) => checkout && entry(labs[i]!, checkout, isOwnProgram, options.rounds ?? rounds)),
    ),
  );
  const { pods, scenario } = labs[0].context;
  const columns = series.map(samplesOf).filter((runs) => runs.length > 0);
  const [first] = samplesOf(series[0]);
  const details = [
    `### Preview: ${subject}, ${pods.all().length} pods, ${scenario.longhorn!.volumes.length} volumes`,
    table(
      ["Median", ...columns.map((runs) => runs[0]!.contestant)],
      BREAKDOWN.map(([name, { of, format }]) => [name, ...columns.map((runs) => format(median(runs.map(of))))]),
    ),
    ...(first ? [callTable(first.calls, 1)] : []),
  ];
  return { subject, series, details: details.join("\n\n") };
}

type Size = keyof typeof ROUNDS;

/** Time and memory are figures of the same previews. */
const taken: Partial<Record<Size, Promise<Previews>>> = {};

function onFreshStack(size: Size, options: Options): Promise<Previews> {
  const nodes = scaled(size, options.scale);
  const use = (lab: Lab) => takeTurns(`${nodes} nodes`, [lab, lab], options, ROUNDS[size]);
  return (taken[size] ??= inLab(`Previews, ${nodes} nodes`, fullCluster(nodes), use));
}

/** Each checkout has its own lab, so that the state and the journal are of its own making. */
function onUsedStack(options: Options): Promise<Previews> {
  const [nodes, other] = [scaled(6, options.scale), otherCheckout(options)];
  // The Deployments come after the roll, which would evict their many pods one by one.
  const { manifests, ...scenario } = fullCluster(nodes);
  const afterRoll = (checkout: Checkout, use: (lab: Lab) => Promise<Previews>) =>
    inLab(`A stack used by ${checkout.name}, ${nodes} nodes`, scenario, async (lab) => {
      await rollWith(paceline(checkout), lab);
      await lab.apply(manifests);
      lab.setConfig({ ...scenario.config, version: NEXT_VERSION });
      return use(lab);
    });
  const compared = (labs: [Lab, Lab]) => takeTurns(`${nodes} nodes on a used stack`, labs, options, 3);
  return afterRoll(THIS_CHECKOUT, (ours) =>
    other ? afterRoll(other, (theirs) => compared([ours, theirs])) : compared([ours, ours]),
  );
}

function resultOf(what: string, previews: Previews, quantity: Quantity<Preview>, target?: Target): Result {
  const [stock, otherStock, own, otherOwn] = previews.series;
  const measure = (program: string) => `${what} of ${previews.subject}, ${program}, against the other checkout`;
  const figures = [
    compare(measure("stock program"), [stock, otherStock], quantity, target),
    compare(measure("own program"), [own, otherOwn], quantity, target),
  ];
  return { figures, details: [previews.details] };
}

export const previewTime = (size: Size) => async (options: Options) =>
  resultOf("Preview", await onFreshStack(size, options), TIME, atMost(0.5));

export const usedPreviewTime = async (options: Options): Promise<Result> =>
  resultOf("Preview", await onUsedStack(options), TIME);

export const previewMemory = async (options: Options): Promise<Result> =>
  resultOf("Peak memory in a preview", await onFreshStack(100, options), MEMORY, atMost(0.7));
