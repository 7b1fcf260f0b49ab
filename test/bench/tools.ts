// The contestants that roll a cluster.
import { join } from "node:path";
import { factoryImage } from "../../cluster/talos/image";
import type { RunRecord } from "../../components/record/schema";
import type { Lab } from "../lab";
import { schematicId } from "../lab/talos";
import { type Checkout, install } from "./checkout";
import { observe, type Observed, requireNoViolation } from "./observe";
import { TO_VERSION } from "./scenarios";
import type { Mark } from "./spans";

export const UP = ["up", "--yes", "--skip-preview", "--suppress-outputs"];

export interface Tool {
  name: string;
  /** Keys that it needs in the scenario. */
  scenario?: object;
  /** Upgrades the nodes that are due. */
  run(lab: Lab): Promise<Observed & { marks: Mark[] }>;
}

export const schematicOf = (lab: Lab): string => schematicId(lab.hosts[0]!.spec.extensions!);
const dueIn = (lab: Lab) => lab.hosts.filter(({ spec }) => spec.version !== TO_VERSION);

/** Throws unless each node that was due got one install, and is back in service. */
export async function rollWith(tool: Tool, lab: Lab): ReturnType<Tool["run"]> {
  const run = await tool.run(lab);
  const { nodes } = lab.report();
  for (const { name } of dueIn(lab)) {
    const { version, installs, cordoned } = nodes[name]!;
    if (version !== TO_VERSION || installs !== 1 || cordoned) throw new Error(`${name} was left undone.`);
  }
  return run;
}

export const paceline = (checkout: Checkout): Tool => ({
  name: checkout.name,
  async run(lab) {
    install(lab, checkout);
    const run = await observe(lab, () => lab.spawn("pulumi", UP));
    requireNoViolation(lab);
    const record = (lab.outputs().runs as RunRecord[]).at(-1)!;
    const mark = (name: string, time?: string) => ({ name, time: Date.parse(time!) });
    const steps = record.nodes
      .flatMap((node) => node.steps)
      .flatMap(({ name, startedAt, finishedAt }) => [mark(name, startedAt), mark("between steps", finishedAt)]);
    return { ...run, marks: [mark("Begin", record.startedAt), ...steps, mark("shut-down", record.finishedAt)] };
  },
});

export const runbook: Tool = {
  name: "the runbook",
  async run(lab) {
    const image = factoryImage({
      schematic: schematicOf(lab),
      version: TO_VERSION,
      secureBoot: false,
      platform: "metal",
    });
    const targets = dueIn(lab).map(({ name, address }) => `${name}=${address}`);
    const run = await observe(lab, () => lab.spawn("sh", [join(__dirname, "runbook.sh"), image, ...targets]));
    requireNoViolation(lab);
    const steps = [...run.stdout.matchAll(/^step (\d+) (.+)$/gm)];
    return { ...run, marks: steps.map(([, time, name]) => ({ name: name!, time: Number(time) })) };
  },
};
