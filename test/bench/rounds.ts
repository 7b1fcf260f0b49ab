// Contestants take turns, and are compared round by round.
import { setTimeout as sleep } from "node:timers/promises";

export interface Entry<Sample> {
  name: string;
  rounds: number;
  run(round: number): Promise<Sample>;
}

/** A sample for each round, or why there are none. Undefined for a contestant that was not given. */
export type Series<Sample> = Sample[] | Error | undefined;

type Entries<Sample> = (Entry<Sample> | undefined)[];
type Turn = () => Promise<void>;

/** Every other round goes backwards, so that a machine that drifts favours nobody. */
export const alternate = <Sample>(entries: Entries<Sample>): Promise<Series<Sample>[]> =>
  play(entries, async (turns, round) => {
    for (const turn of round % 2 === 0 ? turns : turns.toReversed()) await turn();
  });

/** For contestants that mostly sleep. Each starts `stagger` milliseconds after the one before. */
export const sideBySide = <Sample>(entries: Entries<Sample>, stagger: number): Promise<Series<Sample>[]> =>
  play(entries, (turns) => Promise.all(turns.map((turn, index) => sleep(index * stagger).then(turn))));

/** One who fails drops out alone. */
async function play<Sample>(entries: Entries<Sample>, playRound: (turns: Turn[], round: number) => Promise<unknown>) {
  const given = entries.filter((entry) => entry !== undefined);
  const series = new Map<Entry<Sample>, Sample[] | Error>(given.map((entry) => [entry, []]));
  for (let round = 0; given.some(({ rounds }) => round < rounds); round++) {
    const turns = given.map((entry) => async () => {
      const samples = series.get(entry)!;
      if (round >= entry.rounds || samples instanceof Error) return;
      await entry.run(round).then(
        (sample) => samples.push(sample),
        (error: Error) => series.set(entry, new Error(`${entry.name}: ${error.message}`)),
      );
    });
    await playRound(turns, round);
  }
  return entries.map((entry) => entry && series.get(entry));
}

export const samplesOf = <Sample>(series: Series<Sample>): Sample[] => (Array.isArray(series) ? series : []);

export interface Spread {
  median: number;
  least: number;
  most: number;
  count: number;
}

export function spreadOf(values: number[]): Spread {
  const sorted = values.toSorted((a, b) => a - b);
  const middle = (sorted.length - 1) / 2;
  const median = (sorted[Math.floor(middle)]! + sorted[Math.ceil(middle)]!) / 2;
  return { median, least: sorted[0]!, most: sorted.at(-1)!, count: sorted.length };
}

export const median = (values: number[]): number => spreadOf(values).median;

/** A ratio for each round. One who ran fewer rounds stands with the last of them. */
export function ratios(ours: number[], theirs: number[]): number[] {
  const inRound = (values: number[], round: number) => values[Math.min(round, values.length - 1)]!;
  const length = Math.max(ours.length, theirs.length);
  return Array.from({ length }, (_, round) => inRound(ours, round) / inRound(theirs, round));
}
