// A whole roll, against topf's.
import { THIS_CHECKOUT } from "./checkout";
import type { Options } from "./options";
import { below, compare, type Quantity, type Result, seconds, type Target } from "./results";
import { alternate, type Entry, samplesOf } from "./rounds";
import { cluster, inLab, LIGHT_LOAD, scaled, TO_VERSION, USUAL_TIMING } from "./scenarios";
import { paceline, rollWith, type Tool } from "./tools";
import { topf } from "./topf";

interface Roll {
  name: string;
  time: number;
  violations: string[];
}

const NODES = 6;
const TIME: Quantity<Roll> = { of: ({ time }) => time, format: seconds };

function entry(tool: Tool, nodes: number, rounds: number, more: object = {}): Entry<Roll> {
  const scenario = { ...cluster({ nodes, ...LIGHT_LOAD }, USUAL_TIMING), ...tool.scenario, ...more };
  const run = () =>
    inLab(`${tool.name}, ${nodes} nodes`, scenario, async (lab) => {
      const { from, to } = await rollWith(tool, lab);
      return { name: tool.name, time: to - from, violations: lab.report().violations };
    });
  return { name: tool.name, rounds, run };
}

async function race(measure: string, entries: Entry<Roll>[], target?: Target): Promise<Result> {
  const [ours, theirs] = await alternate(entries);
  const details = samplesOf(theirs).map(({ name, violations }, round) => {
    const seen = `In round ${round + 1} of ${name}, the referee saw`;
    return violations.length === 0 ? `${seen} no violation.` : `${seen}:\n\n- ${violations.join("\n- ")}`;
  });
  return { figures: [compare(measure, [ours, theirs], TIME, target)], details };
}

/** Paceline has a fixed wait too, `timeouts.settle`. Default is set against default here, and zero against zero below. */
export function peerRoll({ scale, rounds, topf: program }: Options): Promise<Result> {
  const nodes = scaled(NODES, scale);
  const ours = entry(paceline(THIS_CHECKOUT), nodes, rounds ?? 2, { config: { version: TO_VERSION } });
  const entries = program ? [ours, entry(topf(program, "topf"), nodes, rounds ?? 1)] : [];
  return race(`Roll of ${nodes} nodes, against topf, both fixed waits at their defaults`, entries, below(1));
}

export function peerRollWithNoWait({ scale, rounds = 2, topfNoWait }: Options): Promise<Result> {
  const nodes = scaled(NODES, scale);
  const tools = topfNoWait ? [paceline(THIS_CHECKOUT), topf(topfNoWait, "topf with no wait")] : [];
  const entries = tools.map((tool) => entry(tool, nodes, rounds));
  return race(`Roll of ${nodes} nodes, against topf, both fixed waits at zero`, entries);
}
