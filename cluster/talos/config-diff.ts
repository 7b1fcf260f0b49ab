import { isDeepStrictEqual } from "node:util";
import { z } from "zod";
import { parseYamlDocuments } from "../util/files";

/** Below this, keys are the user's own words, which may be secret. */
const DEPTH = { legacy: 2, other: 1 };

const map = z.record(z.string(), z.unknown());

/** Where two machine configs differ, such as `machine.network`. It never gives a value. */
export function changedPaths(one: string, other: string): string[] {
  const [before, after] = [documentsOf(one), documentsOf(other)];
  return [...new Set([...before.keys(), ...after.keys()])].flatMap((identity) => {
    const [kind = ""] = identity.split(" ");
    const [was, is] = [before.get(identity), after.get(identity)];
    return differences(kind ? [kind] : [], was, is, kind ? DEPTH.other : DEPTH.legacy);
  });
}

/** By kind and name. The legacy document has neither. */
function documentsOf(config: string): Map<string, unknown> {
  const identity = z.object({ kind: z.coerce.string().default(""), name: z.coerce.string().default("") });
  return new Map(
    parseYamlDocuments(config, "the machine config").map((document) => {
      const { kind, name } = identity.parse(document);
      return [`${kind} ${name}`, document];
    }),
  );
}

/** talosctl writes null or an empty value for keys that the file left out. */
function withoutBlanks(value: unknown): unknown {
  if (Array.isArray(value)) return value.length > 0 ? value.map(withoutBlanks) : undefined;
  const fields = map.safeParse(value).data;
  if (!fields) return value === null || value === "" ? undefined : value;
  const kept = Object.entries(fields)
    .map(([key, field]) => [key, withoutBlanks(field)] as const)
    .filter(([, field]) => field !== undefined);
  return kept.length > 0 ? Object.fromEntries(kept) : undefined;
}

function differences(path: string[], was: unknown, is: unknown, depth: number): string[] {
  if (isDeepStrictEqual(withoutBlanks(was), withoutBlanks(is))) return [];
  const [before, after] = [map.safeParse(was).data, map.safeParse(is).data];
  if (depth === 0 || !before || !after) return [path.join(".")];
  return Object.keys({ ...before, ...after }).flatMap((key) =>
    differences([...path, key], before[key], after[key], depth - 1),
  );
}
