import { readdirSync, statSync } from "node:fs";
import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { execa } from "execa";
import pLimit from "p-limit";
import { join as shellLine } from "shlex";
import { z } from "zod";
import { InputError } from "../../cluster/util/errors";
import { fromProject, projectPath } from "../../cluster/util/paths";
import { flag, listOf, version } from "../../cluster/util/schemas";
import type { Finding, Gate } from "../framework/gate";
import { traitsOf } from "../framework/operations";

const FILES_AT_ONCE = 4;
const TIMEOUT_MS = 60_000;

const options = z.object({
  files: listOf(projectPath).describe("Generated machine configs, or folders of them, to validate."),
  active: flag.default(false).describe("Also validate the config that each node runs, as the installer will."),
  talosctl: z
    .string()
    .trim()
    .min(1)
    .default("talosctl")
    .transform((program) => (program.includes("/") ? fromProject(program) : program))
    .describe("A talosctl of the target version."),
  mode: z.enum(["metal", "cloud", "container"]).default("metal").describe("The mode to validate for."),
  strict: flag.default(false).describe("Treat talosctl's warnings as errors."),
});
type Options = z.infer<typeof options>;

interface Facts {
  client: string;
  /** The targets that are not the client's version. */
  otherTargets: string[];
  /** With a node, the file was a copy of its active config. */
  rejected: { file: string; command: string[]; node?: string }[];
}

export const machineConfigsGate: Gate<Facts, Options> = {
  name: "machineConfigs",
  phases: ["pre"],
  options,

  async read(view, context, { files, active, talosctl, mode, strict }) {
    const targets = new Set(context.subjects.flatMap(({ target }) => (target ? [target.version] : [])));
    if (!context.survey || traitsOf(context).isRollback || (files.length === 0 && !active) || targets.size === 0)
      return undefined;
    const configs = files.flatMap(configsAt);
    const client = await clientVersion(talosctl);
    const otherTargets = [...targets].filter((target) => target !== client);
    if (otherTargets.length > 0) return { client, otherTargets, rejected: [] };

    const validate = async (file: string): Promise<Facts["rejected"]> => {
      const words = ["validate", `--config=${file}`, `--mode=${mode}`, ...(strict ? ["--strict"] : [])];
      return (await run(talosctl, words)).succeeded ? [] : [{ file, command: [talosctl, ...words] }];
    };
    const limit = pLimit(FILES_AT_ONCE);
    const results = await Promise.all(configs.map((file) => limit(validate, file)));
    const validateActive = async (node: string): Promise<Facts["rejected"]> => {
      const rejected = await inPrivateFile((await view.cluster.machine(node).config()) ?? "", validate);
      return rejected.map((each) => ({ ...each, node }));
    };
    const nodes = active
      ? context.subjects.map(({ name }) => name).filter((name) => !context.excused.includes(name))
      : [];
    const ofNodes = await Promise.all(nodes.map((node) => limit(validateActive, node)));
    return { client, otherTargets, rejected: [...results, ...ofNodes].flat() };
  },

  judge({ client, otherTargets, rejected }) {
    const mismatches = otherTargets.map((target): Finding => {
      const found = `talosctl is ${client}, and cannot tell whether the machine configs suit ${target}`;
      return { verdict: "block", found, fix: `Point gates.machineConfigs.talosctl at talosctl ${target}.` };
    });
    // What talosctl prints quotes the config, secrets and all, so it is never passed on.
    const invalid = rejected.map(({ file, command, node }): Finding => {
      if (node !== undefined) {
        const fix = "Run `talosctl validate` on a copy to see why, and apply a corrected config first.";
        return { verdict: "block", node, found: `talosctl ${client} rejects the config that ${node} runs`, fix };
      }
      const fix = `Run \`${shellLine(command)}\` to see why, correct the config's source, and generate it again.`;
      return { verdict: "block", found: `talosctl ${client} rejects the machine config ${file}`, fix };
    });
    return [...mismatches, ...invalid];
  },
};

/** talosctl validates only a file. */
async function inPrivateFile<Result>(text: string, use: (file: string) => Promise<Result>): Promise<Result> {
  const folder = await mkdtemp(join(tmpdir(), "paceline-config-"));
  try {
    await writeFile(join(folder, "config.yaml"), text, { mode: 0o600 });
    return await use(join(folder, "config.yaml"));
  } finally {
    await rm(folder, { recursive: true });
  }
}

function configsAt(path: string): string[] {
  const stats = statSync(path, { throwIfNoEntry: false });
  const inside = (): string[] => readdirSync(path).filter((name) => /^(?!\.|talosconfig).*\.ya?ml$/i.test(name));
  const files = stats?.isDirectory() ? inside().map((name) => join(path, name)) : [path];
  if (stats && files.length > 0) return files;
  throw new InputError(
    `gates.machineConfigs.files: no machine config at ${resolve(path)}. Generate them, or correct the path.`,
  );
}

async function clientVersion(talosctl: string): Promise<string> {
  const { stdout } = await run(talosctl, ["version", "--client"]);
  const found = version.safeParse(/Tag:\s+(\S+)/.exec(stdout)?.[1]).data;
  if (found) return found;
  throw new InputError(`gates.machineConfigs.talosctl: ${talosctl} does not give its version. Is it talosctl?`);
}

async function run(program: string, words: string[]): Promise<{ succeeded: boolean; stdout: string }> {
  const { exitCode, stdout, code, signal } = await execa(program, words, {
    reject: false,
    timeout: TIMEOUT_MS,
    stdin: "ignore",
  });
  if (exitCode !== undefined) return { succeeded: exitCode === 0, stdout };
  throw new InputError(
    `gates.machineConfigs.talosctl: could not run ${program} (${code ?? signal}). Install it, or correct the path.`,
  );
}
