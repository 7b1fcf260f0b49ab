import { z } from "zod";
import { problemsOf, unknownKeyMessage } from "../../cluster/util/config-errors";
import { InputError } from "../../cluster/util/errors";
import { listOf } from "../../cluster/util/schemas";
import { unknownGates } from "../../gates/load";
import { mergeKeys, ONCE, readOnce } from "../framework/once";
import { asInStack, PREFIX } from "./pulumi-config";
import { stackConfig, type StackConfig } from "./schema";

/** Left empty, each of these would widen the run without a word, as when a script's variable is unset. */
const NEVER_EMPTY = {
  nodes: "the list is empty. Name the nodes, or remove the key to act on all of them.",
  approve: "it is empty. Give the plan's digest, or remove the key to run without approval.",
};

/** A key with nothing after it counts as not given. */
export function withoutEmptyKeys(config: Record<string, unknown>): Record<string, unknown> {
  const text = JSON.stringify(config, function (this: unknown, _key, value: unknown) {
    return value === null && !Array.isArray(this) ? undefined : value;
  });
  const entries = Object.entries(z.record(z.string(), z.unknown()).parse(JSON.parse(text)));
  return Object.fromEntries(entries.filter(([key, value]) => value !== "" || key in NEVER_EMPTY));
}

const gateKeys = z.object({ gates: z.looseObject({}).optional(), gateModules: listOf(z.unknown()) });

/** Reports every error at once, each with its key. */
export function parseConfig(config: Record<string, unknown>): StackConfig {
  const isBlank = (value: unknown): boolean => value === null || (typeof value === "string" && value.trim() === "");
  const empty = Object.entries(NEVER_EMPTY).filter(([key]) => [config[key]].flat().every(isBlank));
  const rest = { ...config, ...Object.fromEntries(empty.map(([key]) => [key, undefined])) };
  // It is parsed once, which does not pay for compiling its schema.
  const result = stackConfig.safeParse(rest, { error: unknownKeyMessage, jitless: true });
  const { gates = {}, gateModules = [] } = gateKeys.safeParse(config).data ?? {};
  // With gates of the user's own, the names are checked once their modules are loaded.
  const unknown = gateModules.length > 0 ? [] : unknownGates(Object.keys(gates));
  if (result.success && empty.length === 0 && unknown.length === 0) return result.data;
  throw new InputError(
    ...unknown.map(([key, message]) => `${PREFIX}gates.${key}: ${message}`),
    ...empty.map(([key, message]) => `${PREFIX}${key}: ${message}`),
    ...problemsOf(result.error).map((problem) => PREFIX + problem),
  );
}

/** The config of this command: `lasting`, with PACELINE_ONCE over it. */
export function configInForce(
  lasting: Record<string, unknown>,
  once = readOnce(),
): { config: Record<string, unknown>; settings: StackConfig } {
  // A misspelt key is kept even if it is null, so that it is reported.
  const unknown = Object.keys(once).filter((key) => !Object.hasOwn(stackConfig.shape, key));
  const config = {
    ...withoutEmptyKeys(mergeKeys(lasting, asInStack(once))),
    ...Object.fromEntries(unknown.map((key) => [key, true])),
  };
  try {
    return { config, settings: parseConfig(config) };
  } catch (error) {
    if (!(error instanceof InputError)) throw error;
    const isOnce = (problem: string): boolean =>
      Object.keys(once).some((key) => [":", ".", "["].some((next) => problem.startsWith(PREFIX + key + next)));
    throw new InputError(...error.problems.map((each) => (isOnce(each) ? each.replace(PREFIX, `${ONCE}: `) : each)));
  }
}
