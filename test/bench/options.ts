// The benchmark's command line.
import { existsSync, realpathSync } from "node:fs";
import { join, resolve } from "node:path";
import { parseArgs } from "node:util";

export interface Options {
  measures: string[];
  scale: number;
  /** Absent where each measure chooses. */
  rounds?: number;
  /** Another built checkout. */
  against?: string;
  /** topf's program. */
  topf?: string;
  /** The same, built with its fixed wait at zero. It has no flag for that. */
  topfNoWait?: string;
}

/** `groups` name several measures each. Its `all` is for a command line that names none. */
export function parseOptions(args: string[], measures: string[], groups: Record<string, string[]>): Options {
  const names = [...measures, ...Object.keys(groups)];
  const text = { type: "string" } as const;
  const options = { scale: text, rounds: text, against: text, topf: text, "topf-no-wait": text };
  const { values, positionals } = parseArgs({ args, options, allowPositionals: true });
  const refuse = (problem: string): never => {
    const flags = "[--against DIR] [--topf PATH] [--topf-no-wait PATH] [--rounds N] [--scale F]";
    throw new Error(`${problem}\nusage: npm run bench -- [${names.join("|")}]... ${flags}`);
  };
  const locate = (flag: keyof typeof options, wanted: string, ...contents: string[]) => {
    if (values[flag] === undefined) return undefined;
    // npm runs a script in the package's folder.
    const path = resolve(process.env.INIT_CWD ?? "", values[flag]);
    const missing = [path, ...contents.map((name) => join(path, name))].find((each) => !existsSync(each));
    return missing ? refuse(`--${flag} takes ${wanted}, but there is no ${missing}.`) : realpathSync(path);
  };

  for (const name of positionals) if (!names.includes(name)) refuse(`No measure is named "${name}".`);
  const scale = Number(values.scale ?? 1);
  if (!(scale > 0 && scale <= 2)) refuse("--scale takes a number above 0 and at most 2.");
  const rounds = values.rounds === undefined ? undefined : Number(values.rounds);
  if (rounds !== undefined && !(Number.isInteger(rounds) && rounds > 0))
    refuse("--rounds takes a whole number above 0.");
  const chosen = (positionals.length > 0 ? positionals : ["all"]).flatMap((name) => groups[name] ?? name);
  return {
    measures: measures.filter((name) => chosen.includes(name)),
    scale,
    rounds,
    against: locate("against", "a checkout that is installed and compiled", "Pulumi.yaml", "node_modules", "dist"),
    topf: locate("topf", "the path of topf's program"),
    topfNoWait: locate("topf-no-wait", "the path of topf's program"),
  };
}
