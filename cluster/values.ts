import { closest, distance } from "fastest-levenshtein";
import parseDuration from "parse-duration";
import semver from "semver";
import { z } from "zod";

const DURATION_HINT = "write a duration with a unit, such as 90s, 10m or 1h30m";
const VERSION_HINT = "write a full version, such as v1.13.9";

/** `10m` in, milliseconds out. */
export const duration = z
  .string({ error: DURATION_HINT })
  .regex(/^\s*(\d+(\.\d+)?\s?(ms|s|m|h|d)\s*)+$/, DURATION_HINT)
  .transform((text) => parseDuration(text) ?? 0);

/** `1.13.9` or `v1.13.9` in, `v1.13.9` out. Every version in Paceline has this form. */
export const version = z.string({ error: VERSION_HINT }).transform((text, context) => {
  const clean = semver.clean(text.toLowerCase());
  if (clean) return `v${clean}`;
  context.addIssue({ code: "custom", message: `"${text}" is not a version: ${VERSION_HINT}` });
  return z.NEVER;
});

/** Kubernetes names are lower case, however the host name was typed. */
export const nodeName = z.coerce.string().trim().toLowerCase().min(1);

/** A list whose key may be empty and whose entries may be blank, as when YAML lines are commented out. One word is a list of one. */
export function listOf<Item extends z.ZodType>(item: Item): z.ZodPrefault<z.ZodType<z.output<Item>[]>> {
  const tidy = (value: unknown): unknown =>
    typeof value === "string" ? [value] : Array.isArray(value) ? value.filter((v) => v !== null) : (value ?? []);
  return z.preprocess(tidy, z.array(item)).prefault([]);
}

/** ` Did you mean "x"?`, or nothing when no candidate is near. */
export function suggestion(typed: string, candidates: string[]): string {
  if (candidates.length === 0) return "";
  const nearest = candidates.find((name) => name.toLowerCase() === typed.toLowerCase()) ?? closest(typed, candidates);
  const isNear = distance(typed.toLowerCase(), nearest.toLowerCase()) <= Math.max(2, typed.length / 3);
  return isNear ? ` Did you mean "${nearest}"?` : "";
}

/** `90s`, `10m`, `3h`: a length of time, rounded for a message. */
export function formatDuration(milliseconds: number): string {
  const seconds = Math.round(milliseconds / 1000);
  if (seconds < 120) return `${seconds}s`;
  return seconds < 7200 ? `${Math.round(seconds / 60)}m` : `${Math.round(seconds / 3600)}h`;
}

/** `a, b, c and 4 more`. */
export function listSome(names: string[], most = 5): string {
  const rest = names.length - most;
  return names.slice(0, most).join(", ") + (rest > 0 ? ` and ${rest} more` : "");
}

export function groupBy<Item>(items: Iterable<Item>, keyOf: (item: Item) => string | undefined): Map<string, Item[]> {
  const groups = new Map<string, Item[]>();
  for (const item of items) {
    const key = keyOf(item);
    if (key === undefined) continue;
    const group = groups.get(key);
    if (group) group.push(item);
    else groups.set(key, [item]);
  }
  return groups;
}
