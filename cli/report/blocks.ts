// A report before it has a format. Every string in it is plain text, which each format escapes in one place.
import { stripVTControlCharacters } from "node:util";

export type Tone = "good" | "warn" | "bad" | "quiet";

export interface Styled {
  text: string;
  tone?: Tone;
  isCode?: boolean;
}
export type Cell = string | Styled | (string | Styled)[];

export interface Span {
  name: string;
  /** In milliseconds from the timeline's start. */
  start: number;
  /** Absent for a step that never finished. */
  length?: number;
  failed: boolean;
}

export interface Lane {
  node: string;
  status: Styled;
  spans: Span[];
}

export type Block =
  | { type: "section"; title: string; status?: Styled; blocks: Block[] }
  | { type: "text"; text: string }
  | { type: "verdict"; text: string; tone: Tone }
  | { type: "facts"; facts: [string, Cell][] }
  | { type: "table"; head: string[]; rows: Cell[][] }
  | { type: "output"; label: string; text: string }
  | { type: "timeline"; length: number; lanes: Lane[] };

export interface Report {
  title: string;
  blocks: Block[];
}

const TONES: Record<string, Tone> = {
  succeeded: "good",
  failed: "bad",
  interrupted: "bad",
  refused: "bad",
  block: "bad",
};

export function badge(status: string): Styled {
  return { text: status, tone: TONES[status] ?? "warn" };
}

export function code(text: string): Styled {
  return { text, isCode: true };
}

export function quiet(text: string): Styled {
  return { text, tone: "quiet" };
}

/** Leaves out the facts that have no value. */
export function facts(all: Record<string, Cell | undefined | false>): Block {
  const entries = Object.entries(all).filter((entry): entry is [string, Cell] => !!entry[1]);
  return { type: "facts", facts: entries };
}

export function table(head: string[], rows: Cell[][]): Block[] {
  return rows.length > 0 ? [{ type: "table", head, rows }] : [];
}

export function output(label: string, text: string | undefined): Block[] {
  return text?.trim() ? [{ type: "output", label, text: text.trimEnd() }] : [];
}

export function partsOf(cell: Cell): Styled[] {
  return [cell].flat().map((part) => (typeof part === "string" ? { text: part } : part));
}

/** An installer's output may hold colours and cursor moves, which would act on the reader's terminal. */
export function printable(text: string): string {
  return stripVTControlCharacters(text)
    .replace(/\r\n?/g, "\n")
    .replace(/[^\P{Cc}\n\t]/gu, "");
}

export function formatTime(time: string): string {
  return time.replace(/T(\d\d:\d\d:\d\d)(\.\d+)?Z$/, " $1 UTC");
}

export function formatLength(milliseconds: number): string {
  if (milliseconds < 9_950) return `${(milliseconds / 1000).toFixed(1)}s`;
  const seconds = Math.round(milliseconds / 1000);
  const minutes = Math.floor(seconds / 60);
  if (minutes >= 60) return `${Math.floor(minutes / 60)}h ${minutes % 60}m`;
  return minutes > 0 ? `${minutes}m ${seconds % 60}s` : `${seconds}s`;
}
