import { z } from "zod";
import type { Whereabouts } from "../cluster/connect";
import { InputError } from "../cluster/errors";
import type { Member } from "../cluster/fleet";
import { fieldPath } from "../cluster/files";
import { projectPath } from "../cluster/paths";
import { listOf, suggestion } from "../cluster/values";
import { settings } from "../components/settings";
import type { Survey } from "../components/step";
import { unknownGates } from "../gates/all";
import { imageOverrides, installerFor, inventorySource, readAddressFile, readInventory } from "./inventory";

const PREFIX = "paceline:";

export const stackConfig = settings
  .extend({
    inventory: inventorySource
      .optional()
      .describe("Your own list of nodes. By default the cluster's, each keeping its schematic."),
    images: imageOverrides.optional(),
    addresses: projectPath
      .optional()
      .describe("The path of a private YAML file that maps node names to addresses, as a last resort."),
  })
  .strict();
export type StackConfig = z.output<typeof stackConfig>;

/** How the engine passes on a date or a time that the stack file gives without quotes. */
const ENGINE_TIME = /^(\d{4}-\d\d-\d\d) ([\d:.]{8,}) ([+-]\d\d)(\d\d) \S+$/;

/** Left empty, each of these would widen the run without a word, as when a script's variable is unset. */
const NEVER_EMPTY = {
  nodes: "the list is empty. Name the nodes, or remove the key to act on all of them.",
  approve: "it is empty. Give the plan's digest, or remove the key to run without approval.",
};

/** Pulumi keeps every value as text: JSON for a list or a map, and sometimes with `paceline:config:` before the key. */
export function fromPulumiConfig(all: Record<string, string>): Record<string, unknown> {
  const own = Object.entries(all).filter(([key]) => key.toLowerCase().startsWith(PREFIX));
  return withTypes(
    Object.fromEntries(own.map(([key, text]) => [key.replace(/^paceline:(config:)?/i, ""), decode(key, text)])),
  );
}

function decode(key: string, text: string): unknown {
  if (key === `${PREFIX}request` || !/^\s*([[{]|null\s*$)/.test(text)) return withIsoTime(text);
  try {
    return JSON.parse(text, (name, value: unknown) =>
      // As text, `off: no` would be a reason to turn the gate off.
      typeof value === "string" ? (name === "off" ? (asBoolean(value) ?? value) : withIsoTime(value)) : value,
    );
  } catch {
    throw new InputError(`${key}: not valid JSON. Quote its strings, or set it with \`pulumi config set --path\`.`);
  }
}

function withIsoTime(text: string): string {
  return text.replace(ENGINE_TIME, "$1T$2$3:$4").replace(/^(\d{4}-\d\d-\d\d)T00:00:00\+00:00$/, "$1");
}

function asBoolean(text: string): boolean | undefined {
  return z.stringbool({ truthy: ["true", "yes", "on"], falsy: ["false", "no", "off"] }).safeParse(text.trim()).data;
}

/** A top-level value, a secret and `yes` all arrive as text. Each is converted only where the schema refuses text. */
function withTypes(config: Record<string, unknown>): Record<string, unknown> {
  for (const issue of stackConfig.safeParse(config).error?.issues ?? []) {
    if (issue.code !== "invalid_type") continue;
    type Holder = Record<string, unknown> | undefined;
    const holder = issue.path.slice(0, -1).reduce((outer: Holder, part) => outer?.[String(part)] as Holder, config);
    const key = String(issue.path.at(-1));
    const text = holder?.[key];
    if (!holder || typeof text !== "string") continue;
    holder[key] = issue.expected === "number" && /^\s*\d+\s*$/.test(text) ? Number(text) : (asBoolean(text) ?? text);
  }
  return config;
}

/** A key with nothing after it counts as not given. */
export function withoutEmptyKeys(config: Record<string, unknown>): Record<string, unknown> {
  const text = JSON.stringify(config, function (this: unknown, _key, value: unknown) {
    return value === null && !Array.isArray(this) ? undefined : value;
  });
  const entries = Object.entries(z.record(z.string(), z.unknown()).parse(JSON.parse(text)));
  return Object.fromEntries(entries.filter(([key, value]) => value !== "" || key in NEVER_EMPTY));
}

const gateKeys = z.object({ gates: z.looseObject({}).optional(), gateModules: listOf(z.unknown()) });

/** Reports every fault at once, each with its key. */
export function parseConfig(config: Record<string, unknown>): StackConfig {
  const isBlank = (value: unknown): boolean => value === null || (typeof value === "string" && value.trim() === "");
  const empty = Object.entries(NEVER_EMPTY).filter(([key]) => [config[key]].flat().every(isBlank));
  const rest = { ...config, ...Object.fromEntries(empty.map(([key]) => [key, undefined])) };
  const result = stackConfig.safeParse(rest, { error: unknownKeyMessage });
  const { gates = {}, gateModules = [] } = gateKeys.safeParse(config).data ?? {};
  // With gates of the user's own, the names are checked once their modules are loaded.
  const strangers = gateModules.length > 0 ? [] : unknownGates(Object.keys(gates));
  if (result.success && empty.length === 0 && strangers.length === 0) return result.data;
  throw new InputError(
    ...strangers.map(([key, message]) => `${PREFIX}gates.${key}: ${message}`),
    ...empty.map(([key, message]) => `${PREFIX}${key}: ${message}`),
    ...(result.error?.issues ?? []).flatMap((issue) => {
      if (issue.code !== "unrecognized_keys") return `${PREFIX}${fieldPath(issue.path)}: ${issue.message}`;
      const messages = issue.message.split("\n");
      return issue.keys.map(
        (key, index) => `${PREFIX}${fieldPath([...issue.path, key])}: ${messages[index] ?? issue.message}`,
      );
    }),
  );
}

/** A line for each unknown key. Only here does zod say which object it was, and so which keys it has. */
function unknownKeyMessage(issue: z.core.$ZodRawIssue): string | undefined {
  if (issue.code !== "unrecognized_keys") return undefined;
  const known = issue.inst instanceof z.ZodObject ? Object.keys(issue.inst.shape) : [];
  return issue.keys.map((key) => `unknown key.${suggestion(key, known) || " Remove it."}`).join("\n");
}

/** Reads the files that the config names. */
export function whereaboutsOf(config: StackConfig): Whereabouts {
  const { kubeconfig, talosconfig, images } = config;
  // For a Kubernetes upgrade it is not the version of the nodes.
  const version = config.operation === "kubernetes" ? undefined : config.version;
  return {
    kubeconfig,
    talosconfig,
    inventory: config.inventory && readInventory(config.inventory, { version, images }),
    fallback: config.addresses ? Object.fromEntries(readAddressFile(config.addresses)) : {},
  };
}

export function imageOverrideOf({ images = {} }: StackConfig): Survey["imageOverride"] {
  return (facts, version) => {
    const entry = images[facts.nodeName];
    return entry === undefined ? undefined : installerFor(entry, version, facts);
  };
}

export function requireKnownNodes(key: string, named: string[], members: Member[]): void {
  const names = members.map(({ name }) => name);
  const unknown = named.filter((name) => !names.includes(name));
  const problems = unknown.map(
    (name) => `${PREFIX}${key}: the cluster has no node "${name}".${suggestion(name, names)}`,
  );
  if (problems.length > 0) throw new InputError(...problems);
}
