import { Command } from "commander";

const NOT_CONFIRMED = 1;

export function conformanceCommand(): Command {
  return new Command("conformance")
    .description("check every read that Paceline relies on against a cluster, and print a table that is safe to share")
    .addHelpText(
      "after",
      "\nIt reads the cluster of KUBECONFIG and TALOSCONFIG, and needs no stack.\n" +
        "It exits 1 on a mismatch or a read that failed, and 2 without credentials.",
    )
    .action(async () => {
      // An error's own text and stack may name a host or a path.
      const crash = (): never => {
        console.error("paceline conformance stopped on an error of its own. Please report that.");
        process.exit(NOT_CONFIRMED);
      };
      process.on("uncaughtException", crash);
      // Loaded only now, so that the other commands do not wait for it.
      const { text, exitCode, isTable } = await import("./run.js")
        .then(({ conformance }) => conformance(process.stdout.columns))
        .catch(crash);
      // A read that was given up on may still hold a socket open.
      (isTable ? process.stdout : process.stderr).write(`${text}\n`, () => process.exit(exitCode));
    });
}
