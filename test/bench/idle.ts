// What a roll costs for each node: idle time, API calls and bytes, and pods moved.
import { groupBy } from "../../cluster/util/collections";
import { otherCheckout, THIS_CHECKOUT } from "./checkout";
import { Moves } from "./moves";
import type { Options } from "./options";
import {
  atMost,
  callTable,
  compare,
  decimal,
  kilobytes,
  type Quantity,
  type Result,
  seconds,
  sum,
  table,
} from "./results";
import { alternate, type Entry, samplesOf, type Series } from "./rounds";
import { cluster, inLab, LIGHT_LOAD, QUICK_TIMING, scaled, USUAL_TIMING } from "./scenarios";
import { idleWithin, labWork, stepsBetween } from "./spans";
import { paceline, rollWith, runbook, type Tool } from "./tools";

/** In the names of the trial pod and of a volume that was provisioned, which only the trial's is. */
const TRIAL = /paceline-attach|^(a replica of )?pvc-/;
/** The steps that a run has once, however many nodes there are. */
const ONCE_A_RUN = ["start-up", "Begin", "shut-down"];

/** The first four are for each node. */
interface Roll {
  idle: number;
  idleInTurn: number;
  calls: number;
  bytes: number;
  moves: number;
  pods: number;
  /** One block of Markdown. */
  details: string;
}

const quantity = (key: Exclude<keyof Roll, "details">, format: (value: number) => string): Quantity<Roll> => ({
  of: (roll) => roll[key],
  format,
});
const IDLE = quantity("idle", seconds);
const BYTES = quantity("bytes", kilobytes);

function roll(tool: Tool, nodes: number, timing: object): Promise<Roll> {
  const title = `${tool.name}, ${nodes} nodes${timing === QUICK_TIMING ? ", quick lab" : ""}`;
  return inLab(title, cluster({ nodes, ...LIGHT_LOAD }, timing), async (lab) => {
    const moves = new Moves(lab.context.pods.all());
    lab.context.pods.on((pod) => moves.see(pod));
    const run = await rollWith(tool, lab);

    const history = lab.history().filter(({ time }) => time >= run.from);
    const work = labWork(history, lab.context.timing);
    const steps = stepsBetween([{ name: "start-up", time: run.from }, ...run.marks], run.to);
    const rows = [...groupBy(steps, ({ name }) => name), ["**All**", [run]] as const].map(([name, spans]) => {
      const calls = run.calls.filter(({ time }) => spans.some(({ from, to }) => from <= time && time < to));
      const wall = sum(spans.map(({ from, to }) => to - from));
      const idle = sum(spans.map((span) => idleWithin(span, work)));
      return [name, seconds(wall / nodes), seconds(idle / nodes), decimal(calls.length / nodes)];
    });

    const idle = idleWithin(run, work);
    const otherWork = labWork(
      history.filter(({ text }) => !TRIAL.test(text)),
      lab.context.timing,
    );
    const trial = idleWithin(run, otherWork) - idle;
    const details = [
      `### A node's share of the roll: ${title}`,
      table(["Step", "Wall time", "Idle time", "API calls"], rows),
      `The simulated nodes used ${seconds(run.labTime / nodes)} of processor time. Pods were moved ${moves.count} times in all.` +
        (trial >= 10 * nodes
          ? ` For a further ${seconds(trial / nodes)} a node, the lab worked only on the trial volume.`
          : ""),
      callTable(run.calls, nodes),
    ];
    const inTurn = steps.filter(({ name }) => !ONCE_A_RUN.includes(name));
    return {
      idle: idle / nodes,
      idleInTurn: sum(inTurn.map((step) => idleWithin(step, work))) / nodes,
      calls: run.calls.length / nodes,
      bytes: sum(run.calls.map(({ bytes }) => bytes)) / nodes,
      moves: moves.count,
      pods: moves.pods,
      details: details.join("\n\n"),
    };
  });
}

const entry = (tool: Tool, rounds: number, nodes: number, timing: object): Entry<Roll> => ({
  name: `${tool.name}, ${nodes} nodes`,
  rounds,
  run: () => roll(tool, nodes, timing),
});

/** Of each contestant's middle round. */
const detailsOf = (all: Series<Roll>[]) =>
  all.map(samplesOf).flatMap((rolls) => rolls.toSorted((a, b) => a.idle - b.idle)[rolls.length >> 1]?.details ?? []);

export async function smallRoll(options: Options): Promise<Result> {
  const [nodes, other] = [scaled(10, options.scale), otherCheckout(options)];
  const usual = (tool: Tool, rounds: number) => entry(tool, options.rounds ?? rounds, nodes, USUAL_TIMING);
  const all = await alternate([
    usual(paceline(THIS_CHECKOUT), 2),
    other && usual(paceline(other), 2),
    usual(runbook, 1),
  ]);
  const [ours, theirs, byHand] = all;
  const against = (what: string, whom = "the other checkout") => `${what} a node, ${nodes} nodes, against ${whom}`;
  const count = (key: "moves" | "pods") => quantity(key, (value) => `${decimal(value)} ${key}`);
  const figures = [
    compare(against("Idle time"), [ours, theirs], IDLE, atMost(0.5)),
    compare(against("Idle time", "the runbook"), [ours, byHand], IDLE, atMost(0.1)),
    compare(against("API calls"), [ours, theirs], quantity("calls", decimal), atMost(0.5)),
    compare(against("API bytes"), [ours, theirs], BYTES),
    compare(`Moves for each pod, ${nodes} nodes`, [ours, ours], count("moves"), atMost(1.2), count("pods")),
    compare(`Moves, ${nodes} nodes, against the other checkout`, [ours, theirs], count("moves")),
  ];
  return { figures, details: detailsOf(all) };
}

/** Both sizes get the quick lab, since the lab's work hides whatever a tool does meanwhile. */
export async function largeRoll({ scale, rounds }: Options): Promise<Result> {
  const [few, many, tool] = [scaled(10, scale), scaled(100, scale), paceline(THIS_CHECKOUT)];
  const [small, large] = await alternate([
    entry(tool, rounds ?? 2, few, QUICK_TIMING),
    entry(tool, rounds ?? 1, many, QUICK_TIMING),
  ]);
  const against = (what: string) => `${what} a node, ${many} nodes against ${few}`;
  const figures = [
    compare(against("Idle time"), [large, small], IDLE, atMost(1.25)),
    compare("The same, without start-up, Begin and shut-down", [large, small], quantity("idleInTurn", seconds)),
    compare(against("API calls"), [large, small], quantity("calls", decimal)),
    compare(against("API bytes"), [large, small], BYTES, atMost(1)),
  ];
  return { figures, details: detailsOf([large, small]) };
}
