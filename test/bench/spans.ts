// When the lab was working, and what is left of a stretch of time without that.
import type { LabEvent } from "../lab/referee";
import type { Timing } from "../lab/scenario";
import { SHUTDOWN_TIME } from "../lab/talos/node";

/** In milliseconds since 1970. */
export interface Span {
  from: number;
  to: number;
}

/** The lab notes these when they begin, and those below when they end. Each gives its key in `timing`. */
const NOTED_AT_START: Record<string, string> = { pull: "pull", install: "install", rebuild: "rebuild" };
const NOTED_AT_END: Record<string, string> = {
  "pod-start": "podStart",
  "pod-stop": "podStop",
  attach: "attach",
  detach: "attach",
};

/** Only a reboot is taken as it came. The rest gets its configured time, so a slow lab counts against the tool. */
export function labWork(history: LabEvent[], timing: Timing): Span[] {
  return history.flatMap(({ kind, time, node }, index): Span[] => {
    if (kind in NOTED_AT_START) return [{ from: time, to: time + timing[NOTED_AT_START[kind]!]! }];
    if (kind in NOTED_AT_END) return [{ from: time - timing[NOTED_AT_END[kind]!]!, to: time }];
    if (kind !== "power-off") return [];
    const ready = history.slice(index).find((later) => later.kind === "ready" && later.node === node);
    if (!ready) throw new Error(`${node} never came back.`);
    return [{ from: time - SHUTDOWN_TIME, to: ready.time }];
  });
}

/** The milliseconds of `window` that no span of `work` covers. */
export function idleWithin(window: Span, work: Span[]): number {
  let [idle, reached] = [0, window.from];
  for (const { from, to } of work.toSorted((a, b) => a.from - b.from)) {
    if (from >= window.to) break;
    idle += Math.max(0, from - reached);
    reached = Math.max(reached, to);
  }
  return idle + Math.max(0, window.to - reached);
}

/** The start of a step, which lasts until the next mark. */
export interface Mark {
  name: string;
  time: number;
}

export function stepsBetween(marks: Mark[], end: number): (Span & { name: string })[] {
  return marks.map(({ name, time }, index) => ({ name, from: time, to: marks[index + 1]?.time ?? end }));
}
