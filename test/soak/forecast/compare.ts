// A preview's text, held against what then happened.
import type { Outcome } from "./outcome";

const NAME = /[a-z0-9-]+\/[a-z0-9-]+/g;

export interface Forecast {
  /** By workload, such as `down for good`. */
  effects: Map<string, string>;
  /** Those that the rehearsal blocks on as not coming back, and as hanging the drain. */
  blockedAsLost: string[];
  blockedAsHeld: string[];
  /** Those that may be preempted. */
  victims: string[];
  /** All that the drain gate and the rehearsal found. */
  findings: string;
}

export function readForecast(preview: string): Forecast {
  const all = (pattern: RegExp) => [...preview.matchAll(pattern)];
  const namesIn = (text: string) => text.match(NAME) ?? [];
  const blocked = (verbs: string) =>
    all(new RegExp(`error: drainRehearsal: (.*?) (?:${verbs})`, "g")).flatMap(([, who]) => namesIn(who));
  const effects = all(/^ +((?:down|reduced) [a-z ]+): (.*)$/gm);
  return {
    effects: new Map(effects.flatMap(([, effect, names]) => namesIn(names).map((name) => [name, effect]))),
    blockedAsLost: blocked("could not|would find no node"),
    blockedAsHeld: blocked("would hang|cannot be evicted"),
    victims: all(/preempting pods, among those of (.*)/g).flatMap(([, names]) => namesIn(names)),
    findings: all(/(?:drain|drainRehearsal|ceph): .*/g).join("\n"),
  };
}

/** What the preview got wrong. */
export function mistakes(forecast: Forecast, { reduced, down, lost, held }: Outcome): string[] {
  const { effects, victims, blockedAsLost, blockedAsHeld, findings } = forecast;
  const unnamed = (names: Set<string>, effect: RegExp) =>
    [...names].filter((name) => !effect.test(effects.get(name) ?? "") && !victims.includes(name));
  return [
    ...unnamed(reduced, /./).map((name) => `${name} lost a pod, and was not named`),
    ...unnamed(down, /^down/).map((name) => `${name} went down, and was not named as down`),
    ...unnamed(lost, /for good/).map((name) => `${name} stayed short, and was not named as lost`),
    ...[...held]
      .filter((name) => !findings.includes(name))
      .map((name) => `${name} held the drain up, and was not named`),
    // One that its budget held on to never got as far as not coming back.
    ...blockedAsLost
      .filter((name) => !lost.has(name) && !held.has(name))
      .map((name) => `${name} blocked, and came back`),
    ...blockedAsHeld.filter((name) => !held.has(name)).map((name) => `${name} blocked, and was drained`),
  ];
}

/** For the totals. The last three are no mistakes, since the scheduler's choices decide them. */
export function tally({ effects, blockedAsLost, blockedAsHeld }: Forecast, outcome: Outcome): Record<string, number> {
  const { reduced, down, waited, lost, held } = outcome;
  const named = (effect: RegExp) => [...reduced].filter((name) => effect.test(effects.get(name) ?? ""));
  return {
    "lost a pod": reduced.size,
    "went down": down.size,
    "stayed short": lost.size,
    "held the drain up": held.size,
    "were blocked on": new Set([...blockedAsLost, ...blockedAsHeld]).size,
    "were said to move, and waited for the node": named(/elsewhere/).filter((name) => waited.has(name)).length,
    "were said to wait for the node, and moved": named(/is back/).filter((name) => !waited.has(name)).length,
    "were warned of as lost, and came back": named(/for good/).filter((name) => !lost.has(name)).length,
  };
}
