import { resolve } from "node:path";
import { z } from "zod";
import { describeError, InputError } from "../cluster/errors";
import { fieldPath, validate } from "../cluster/files";
import { projectPath } from "../cluster/paths";
import { listOf, suggestion } from "../cluster/values";
import { access } from "./access";
import { coreGates } from "./core";
import { customGates } from "./custom";
import { dataGates } from "./data";
import { flatcar } from "./flatcar";
import { type Gate, phase } from "./gate";
import { serviceGates } from "./services";
import { storesGate } from "./stores";
import type { GateChoice } from "./verdicts";

export const builtInGates: Gate[] = [
  access,
  ...coreGates,
  flatcar,
  storesGate,
  ...dataGates,
  ...serviceGates,
  ...customGates,
];

const off = z
  .string({ error: "give the reason for turning this gate off; it goes in the record" })
  .trim()
  .min(1, "give the reason for turning this gate off; it goes in the record")
  .optional()
  .describe("Turns the gate off. The value is your reason, which goes in the record.");

function settingsOf(gate: Gate): z.ZodType<{ off?: string }> {
  const schema = (gate.options ?? z.object({})).safeExtend({ off }).strict();
  return z.preprocess((value) => value ?? {}, schema).prefault({});
}

export const gateSettings = {
  gates: z
    .object(Object.fromEntries(builtInGates.map((gate) => [gate.name, settingsOf(gate)])))
    // A gate of the user's own is known only once its module is loaded.
    .catchall(z.preprocess((value) => value ?? {}, z.looseObject({ off })))
    .prefault({})
    .describe("Settings for each gate. All are on by default for whatever the cluster runs."),
  gateModules: listOf(projectPath).describe("Paths of JavaScript modules whose default export is a gate of your own."),
};

const callable = z.custom<never>((value) => typeof value === "function", "must be a function");
const userGate = z.object({ name: z.string(), phases: z.array(phase).min(1), read: callable, judge: callable });

/** The gates, each with its checked settings. */
export async function chooseGates(config: {
  gateModules: string[];
  gates: GateChoice["settings"];
}): Promise<GateChoice> {
  const gates = await loadGates(config.gateModules);
  const names = gates.map(({ name }) => name);
  const problems = unknownGates(Object.keys(config.gates), names).map(
    ([name, message]) => `paceline:gates.${name}: ${message}`,
  );
  const settings = { ...config.gates };
  for (const { name, options = z.object({}) } of gates.slice(builtInGates.length)) {
    const { off, ...given } = settings[name] ?? {};
    // By its own methods, since the module may have its own copy of zod.
    const { data, error } = options.strict().safeParse(given);
    problems.push(
      ...(error?.issues ?? []).map(
        ({ path, message }) => `paceline:${fieldPath(["gates", name, ...path])}: ${message}`,
      ),
    );
    settings[name] = { ...data, off };
  }
  if (problems.length > 0) throw new InputError(...problems);
  return { gates, settings };
}

export function unknownGates(
  keys: string[],
  names = builtInGates.map(({ name }) => name),
): [key: string, message: string][] {
  return keys
    .filter((key) => !names.includes(key))
    .map((key) => [key, `unknown key.${suggestion(key, names) || " Remove it."}`]);
}

export async function loadGates(modulePaths: string[]): Promise<Gate[]> {
  const gates = [...builtInGates];
  for (const path of modulePaths) {
    const gate = await importDefault(path);
    const { name } = validate(userGate, gate, path);
    if (gates.some((other) => other.name === name))
      throw new InputError(`${path}: name: "${name}" is taken. Rename it.`);
    gates.push(gate as Gate);
  }
  return gates;
}

async function importDefault(path: string): Promise<unknown> {
  const withDefault = z.object({ default: z.looseObject({}) });
  try {
    const { default: exported } = (await import(resolve(path))) as { default: unknown };
    // TypeScript's CommonJS output nests its default export one level down.
    return withDefault.safeParse(exported).success ? (exported as { default: unknown }).default : exported;
  } catch (error) {
    throw new InputError(
      `${path}: could not be loaded: ${describeError(error)}. Give the path of a JavaScript module.`,
    );
  }
}
