// npm run lab -- SCENARIO.yaml [--report FILE] -- COMMAND [ARG...]
import { accessSync, constants, writeFileSync } from "node:fs";
import { dirname, resolve } from "node:path";
import { parseArgs } from "node:util";
import { type RunningCommand, withLab } from ".";

const USAGE = "usage: npm run lab -- SCENARIO.yaml [--report FILE] [-- COMMAND [ARG...]]";

const ECHO_WINDOW = 300;
const TERMINATION_GRACE = 5000;

/** The command needs the lab while it winds down, so a signal ends the command, and that ends the lab. */
function passSignalsTo(command: () => RunningCommand): void {
  let interruptedAt = 0;
  process.on("SIGINT", () => {
    // npm repeats a signal that the whole group got, and Pulumi takes a second one as an order to stop at once.
    if (Date.now() - interruptedAt > ECHO_WINDOW) command().interrupt();
    interruptedAt = Date.now();
  });
  for (const signal of ["SIGTERM", "SIGHUP"] as const)
    process.on(signal, () => {
      command().kill(signal);
      setTimeout(() => command().kill("SIGKILL"), TERMINATION_GRACE);
    });
}

async function main(argv: string[]): Promise<number> {
  const split = argv.includes("--") ? argv.indexOf("--") : argv.length;
  const { values, positionals } = parseArgs({
    args: argv.slice(0, split),
    options: { report: { type: "string" } },
    allowPositionals: true,
  });
  if (positionals.length !== 1) throw new Error(USAGE);
  // npm runs a script in the package's folder, and says where it was invoked.
  const fromCaller = (path: string) => resolve(process.env.INIT_CWD ?? ".", path);
  const reportPath = values.report && fromCaller(values.report);
  if (reportPath) accessSync(dirname(reportPath), constants.W_OK);
  const [command, ...args] = argv.slice(split + 1);

  return withLab(fromCaller(positionals[0]!), async (lab) => {
    if (!command) console.error("The lab is up. Try `pulumi preview`, and leave with `exit`.");
    passSignalsTo(() => running);
    const running = lab.spawn(command ?? process.env.SHELL ?? "sh", args, { inherit: true });
    const { exitCode, output } = await running.done;
    process.stderr.write(output);
    const report = lab.report();
    if (reportPath) writeFileSync(reportPath, `${JSON.stringify(report, null, 2)}\n`);
    for (const violation of report.violations) console.error(`Violation: ${violation}`);
    return exitCode;
  });
}

main(process.argv.slice(2)).then(
  (exitCode) => process.exit(exitCode),
  (error: Error) => {
    console.error(error.message);
    process.exit(2);
  },
);
