// With waits as long as a real node's: how soon each tool notices that one is over.
import { annotated, deployment, nodes, preferring } from "../lab/manifests";
import { otherCheckout, THIS_CHECKOUT } from "./checkout";
import { CONDITIONS, type Delays, noticingDelays } from "./delays";
import type { Options } from "./options";
import { compare, type Result, seconds, sum, table, withSpread } from "./results";
import { samplesOf, sideBySide } from "./rounds";
import { FROM_VERSION, inLab, QUICK_TIMING, TO_VERSION, USUAL_TIMING } from "./scenarios";
import { paceline, rollWith, runbook, type Tool } from "./tools";

/** Not round, so that none ends just as a tool with a round interval looks. */
const WAITS = { podStop: 12_300, boot: 61_700, rebuild: 63_100 };
/** Added to each wait in each later round, so that it ends at another point between two looks. */
const SHIFT = 1_900;
/** A contestant's lab starts while the node of the one before boots, so that their busy moments lie apart. */
const STAGGER = 30_000;
const WORKERS = ["w-1", "w-2"];

const scenarioWith = (podStop: number) => ({
  nodes: [...nodes(TO_VERSION, "cp-1"), ...nodes(FROM_VERSION, ...WORKERS)],
  longhorn: { volumes: [{ name: "data", replicas: ["cp-1", ...WORKERS], attachedTo: "cp-1" }] },
  manifests: WORKERS.map((name) =>
    annotated(deployment(`web-${name}`, 1, preferring(name)), { "lab/stop": `${podStop}ms` }),
  ),
  timing: USUAL_TIMING,
  config: { version: TO_VERSION, timeouts: { settle: "0s" } },
});
const isWorkload = (pod: string) => pod.startsWith("default/web-");

function roll(tool: Tool, round: number, scale: number): Promise<Delays> {
  const long = (wait: number) => Math.round((wait + round * SHIFT) * scale);
  return inLab(`${tool.name}, long waits`, scenarioWith(long(WAITS.podStop)), async (lab) => {
    const { timing, nodes: watched } = lab.context;
    Object.assign(timing, { boot: long(WAITS.boot), rebuild: long(WAITS.rebuild) });
    // The second node is there only to show when the tool goes on.
    const cordoned = new Set<string>();
    watched.on(({ metadata, spec }) => {
      if (spec?.unschedulable && cordoned.add(metadata.name).size > 1) Object.assign(timing, QUICK_TIMING);
    });
    const { from } = await rollWith(tool, lab);
    const history = lab.history().filter(({ time }) => time >= from);
    return noticingDelays(history, isWorkload);
  });
}

export async function realisticWaits(options: Options): Promise<Result> {
  const { scale, rounds = 1 } = options;
  const other = otherCheckout(options);
  const tools = [paceline(THIS_CHECKOUT), other && paceline(other), runbook];
  const all = await sideBySide(
    tools.map((tool) => tool && { name: tool.name, rounds, run: (round: number) => roll(tool, round, scale) }),
    STAGGER * scale,
  );

  const [ours, theirs, byHand] = all;
  const conditions = Object.entries(CONDITIONS) as [keyof Delays, string][];
  const total = { of: (delays: Delays) => sum(Object.values(delays)), format: seconds };
  const against = (whom: string) => `Delay in noticing that three long waits are over, against ${whom}`;
  const columns = tools.flatMap((tool, index) => {
    const samples = samplesOf(all[index]);
    return tool && samples.length > 0 ? { name: tool.name, samples } : [];
  });
  const cell = (samples: Delays[], key: keyof Delays) =>
    withSpread(
      samples.map((delays) => delays[key]),
      seconds,
    );
  const rows = conditions.map(([key, text]) => [text, ...columns.map(({ samples }) => cell(samples, key))]);
  return {
    figures: [
      compare(against("the other checkout"), [ours, theirs], total),
      compare(against("the runbook"), [ours, byHand], total),
    ],
    details: [table(["Delay", ...columns.map(({ name }) => name)], rows)],
  };
}
