// Runs a checkout of Paceline as its users would, and checks that nothing of another was loaded.
import { mkdtempSync, readdirSync, readFileSync, realpathSync, rmSync, symlinkSync } from "node:fs";
import { join, relative, sep } from "node:path";
import type { Lab } from "../lab";
import { roleOf } from "./observe";
import type { Options } from "./options";

export interface Checkout {
  name: string;
  directory: string;
}

export const THIS_CHECKOUT: Checkout = { name: "Paceline", directory: realpathSync(join(__dirname, "../..")) };

export const otherCheckout = ({ against }: Options): Checkout | undefined =>
  against === undefined ? undefined : { name: "the other checkout", directory: against };

/** With its own packages, among them the SDK that starts the program and the provider. */
export function install(lab: Lab, { directory }: Checkout): void {
  lab.useCheckout(directory);
  const packages = join(lab.context.directory, "node_modules");
  rmSync(packages, { force: true });
  symlinkSync(join(directory, "node_modules"), packages);
}

export interface Loaded {
  args: string[];
  files: string[];
}

/** Gives the environment for a command that is not timed, and a check for when it has ended. */
export function followModules(lab: Lab, { directory }: Checkout) {
  const folder = mkdtempSync(join(lab.context.directory, "modules-"));
  const preload = `--require ${JSON.stringify(join(__dirname, "note-modules.cjs"))}`;
  return {
    env: { NODE_OPTIONS: preload, BENCH_MODULES: folder },
    check(): void {
      const processes = readdirSync(folder)
        .filter((name) => name.endsWith(".json"))
        .map((name) => JSON.parse(readFileSync(join(folder, name), "utf8")) as Loaded);
      const packages = realpathSync(join(directory, "node_modules"));
      requireOwnCode(processes, { code: directory, packages, project: lab.projectDir });
    },
  };
}

/** Neither program nor provider may load from elsewhere, and the program must have loaded the checkout's code. */
export function requireOwnCode(
  processes: Loaded[],
  folders: { code: string; packages: string; project: string },
): void {
  const isIn = (folder: string, file: string) => relative(folder, file).split(sep)[0] !== "..";
  const filesOf = (role: string) => processes.filter(({ args }) => roleOf(args) === role).flatMap(({ files }) => files);
  for (const role of ["program", "provider"]) {
    const foreign = filesOf(role).find((file) => !Object.values(folders).some((folder) => isIn(folder, file)));
    if (foreign) throw new Error(`The ${role} loaded ${foreign}, which is no part of ${folders.code}.`);
  }
  if (!filesOf("program").some((file) => isIn(folders.code, file) && !isIn(folders.packages, file)))
    throw new Error(`The program was not seen to load the code of ${folders.code}.`);
}
