// What a measure gives, and how it is written as Markdown.
import { groupBy } from "../../cluster/util/collections";
import type { TimedCall } from "./observe";
import { median, ratios, samplesOf, type Series, spreadOf } from "./rounds";

const LARGEST_KINDS = 12;

export interface Figure {
  measure: string;
  ours?: string;
  theirs?: string;
  ratio?: string;
  target?: string;
  /** Absent where there is no target. */
  result?: "met" | "missed" | "not measured" | "failed to run";
  errors?: Error[];
}

export interface Result {
  figures: Figure[];
  /** Markdown, a block each. */
  details: string[];
}

export interface Target {
  text: string;
  isMet(ratio: number): boolean;
}

export const atMost = (limit: number): Target => ({ text: `at most ${limit}`, isMet: (ratio) => ratio <= limit });
export const below = (limit: number): Target => ({ text: `below ${limit}`, isMet: (ratio) => ratio < limit });

export interface Quantity<Sample> {
  of(sample: Sample): number;
  format(value: number): string;
}

export const seconds = (milliseconds: number): string => `${(milliseconds / 1000).toFixed(2)} s`;
export const megabytes = (bytes: number): string => `${Math.round(bytes / 1e6)} MB`;
export const kilobytes = (bytes: number): string => `${(bytes / 1e3).toFixed(1)} kB`;
export const decimal = (value: number): string => `${Number(value.toFixed(1))}`;
export const sum = (values: number[]): number => values.reduce((total, value) => total + value, 0);

export function withSpread(values: number[], format: (value: number) => string): string {
  const { median, least, most, count } = spreadOf(values);
  return `${format(median)} (${count === 1 ? "one round" : `${format(least)} to ${format(most)}, ${count} rounds`})`;
}

/** The median of the rounds' ratios decides. `theirs` may be another quantity of the same samples. */
export function compare<Sample>(
  measure: string,
  [ours, theirs]: [Series<Sample>, Series<Sample>],
  quantity: Quantity<Sample>,
  target?: Target,
  theirQuantity = quantity,
): Figure {
  const [own, other] = [samplesOf(ours).map(quantity.of), samplesOf(theirs).map(theirQuantity.of)];
  const figure = {
    measure,
    ours: own.length > 0 ? quantity.format(median(own)) : undefined,
    theirs: other.length > 0 ? theirQuantity.format(median(other)) : undefined,
    target: target?.text,
  };
  const errors = [ours, theirs].filter((series) => series instanceof Error);
  if (errors.length > 0) return { ...figure, result: "failed to run", errors };
  if (!ours || !theirs) return { ...figure, result: "not measured" };
  const byRound = ratios(own, other);
  const ratio = withSpread(byRound, (value) => value.toFixed(value < 0.2 ? 3 : 2));
  return { ...figure, ratio, result: target && (target.isMet(median(byRound)) ? "met" : "missed") };
}

export function table(head: string[], rows: (string | number)[][]): string {
  const widths = head.map((title, column) => Math.max(3, title.length, ...rows.map((row) => `${row[column]}`.length)));
  const lines = [head, widths.map((width) => "-".repeat(width)), ...rows];
  return lines.map((cells) => `| ${cells.map((cell, i) => `${cell}`.padEnd(widths[i]!)).join(" | ")} |`).join("\n");
}

export function figureTable(figures: Figure[]): string {
  const columns = ["measure", "ours", "theirs", "ratio", "target", "result"] as const;
  const rows = figures.map((figure) => columns.map((column) => figure[column] ?? ""));
  return table(["Measure", "Paceline", "Against", "Ratio", "Target", "Result"], rows);
}

/** The kinds with the most calls and those with the most bytes, and a row for the rest. */
export function callTable(calls: TimedCall[], divisor: number): string {
  const total = (kind: string, same: TimedCall[]) => ({
    kind,
    count: same.length,
    bytes: sum(same.map(({ bytes }) => bytes)),
  });
  const kinds = [...groupBy(calls, ({ kind }) => kind)].map(([kind, same]) => total(kind, same));
  const largest = (key: "count" | "bytes") => kinds.toSorted((a, b) => b[key] - a[key]).slice(0, LARGEST_KINDS);
  const shown = [...new Set([...largest("count"), ...largest("bytes")])];
  const rest = calls.filter((call) => !shown.some(({ kind }) => kind === call.kind));
  return table(
    ["API call", "Calls", "Bytes"],
    [...shown, total("the rest", rest), total("**All**", calls)].map(({ kind, count, bytes }) => [
      kind,
      decimal(count / divisor),
      kilobytes(bytes / divisor),
    ]),
  );
}
