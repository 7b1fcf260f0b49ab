// The time and memory of a preview of a large cluster.
import { readdirSync } from "node:fs";
import { join } from "node:path";
import type { Lab } from "../lab";
import { discover } from "../lab/longhorn/iscsi";
import { followUsage, observe, type Usage } from "./observe";
import { commonestCalls, megabytes, type Result, seconds, sum, table } from "./results";
import { cluster, FROM_VERSION, inLab, QUICK_TIMING, scaled } from "./scenarios";

/** With a pod for each volume, and Longhorn's two, a node has 30 pods. */
const PER_NODE = { volumesPerNode: 10, statelessPodsPerNode: 18, podsPerDeployment: 18 };
const RECORDS_PER_NODE = 50;

interface Preview {
  size: string;
  time: number;
  usage: Usage[];
  /** One block of Markdown. */
  details: string;
}

function addLeftoverRecords(lab: Lab): void {
  for (const { disk } of lab.hosts)
    for (let count = readdirSync(join(disk, "var/lib/iscsi/nodes")).length; count < RECORDS_PER_NODE; count++)
      discover({ disk, version: FROM_VERSION }, `deleted-${count}`, "127.1.0.1");
}

async function timePreview(lab: Lab): Promise<Preview> {
  let following: Promise<Usage[]> | undefined;
  let firstRowAt: Promise<number> | undefined;
  const labBefore = process.cpuUsage();
  const run = await observe(lab, () => {
    const command = lab.spawn("pulumi", ["preview"]);
    following = followUsage(command);
    firstRowAt = command.waitForOutput("paceline:Cluster").then(Date.now, () => NaN);
    return command;
  });
  const labUsed = process.cpuUsage(labBefore);
  const [usage, rowsFrom] = [await following!, await firstRowAt!];
  const steps = run.stdout.match(/paceline:Upgrade /g)?.length ?? 0;
  if (steps < lab.hosts.length) throw new Error(`The preview leaves nodes out:\n${run.stdout}`);

  const volumes = lab.context.scenario.longhorn!.volumes.length;
  const size = `${lab.hosts.length} nodes, ${lab.context.pods.all().length} pods, ${volumes} volumes`;
  const surveyFrom = run.calls[0]!.time;
  const processes = (["program", "provider", "engine", "other"] as const).map((role) => {
    const own = usage.filter((process) => process.role === role);
    return [role, seconds(sum(own.map(({ processorTime }) => processorTime))), megabytes(peakOf(own))];
  });
  const details = [
    `### Preview: ${size}`,
    `Start-up took ${seconds(surveyFrom - run.from)}, the survey ${seconds(rowsFrom - surveyFrom)} and Pulumi's rows ` +
      `${seconds(run.to - rowsFrom)}. The commonest of ${run.calls.length} API calls: ${commonestCalls(run.calls)}.`,
    table(
      ["Process", "Processor time", "Peak memory"],
      [...processes, ["the lab's nodes", seconds((labUsed.user + labUsed.system) / 1000), ""]],
    ),
  ];
  return { size, time: run.to - run.from, usage, details: details.join("\n\n") };
}

const peakOf = (usage: Usage[]) => sum(usage.map(({ peakBytes }) => peakBytes));

function previewOf(nodes: number, warmUp = false): Promise<Preview> {
  return inLab(`Preview, ${nodes} nodes`, cluster({ nodes, ...PER_NODE }, QUICK_TIMING), async (lab) => {
    addLeftoverRecords(lab);
    if (warmUp) await timePreview(lab);
    return timePreview(lab);
  });
}

/** Time and memory are figures of one and the same preview. */
let large: Promise<Preview> | undefined;
const largePreview = (scale: number) => (large ??= previewOf(scaled(100, scale)));

export async function previewTime(scale: number): Promise<Result> {
  // A cold start would slow the small preview, and so improve the ratio.
  const small = await previewOf(scaled(10, scale), true);
  const { size, time, details } = await largePreview(scale);
  const ratio = time / small.time;
  return {
    figures: [
      { measure: `Preview of ${size}`, figure: seconds(time), target: "at most 20 s", isMet: time <= 20_000 },
      {
        measure: `The same, against ${small.size}`,
        figure: `${ratio.toFixed(1)} times ${seconds(small.time)}`,
        target: "at most 10 times",
        isMet: ratio <= 10,
      },
    ],
    details: [details, small.details],
  };
}

export async function previewMemory(scale: number): Promise<Result> {
  const { size, usage, details } = await largePreview(scale);
  const peak = sum(
    (["program", "provider"] as const).map((role) => {
      const own = usage.filter((process) => process.role === role);
      if (own.length === 0) throw new Error(`The ${role} was not found in /proc.`);
      return peakOf(own);
    }),
  );
  const measure = `Peak memory in a preview of ${size}`;
  return {
    figures: [{ measure, figure: megabytes(peak), target: "at most 500 MB", isMet: peak <= 500e6 }],
    details: [details],
  };
}
