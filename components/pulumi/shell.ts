import { relative } from "node:path";
import * as pulumi from "@pulumi/pulumi";
import { projectFolder } from "../../cluster/paths";
import type { ShellResult } from "../record";
import type { ShellStep } from "../step";

/** A Command that fails would cost the stack its outputs, so the wrapper succeeds and prints the real status last. */
const REPORT_STATUS = ["/bin/sh", "-c", '/bin/sh -c "$1" 2>&1; printf "\\nexit status %s" "$?"', "paceline"];

export interface ShellRow {
  resource: pulumi.Resource;
  result: pulumi.Output<ShellResult>;
}

export async function runShell(
  name: string,
  step: ShellStep,
  environment: Record<string, pulumi.Input<string>>,
  opts: pulumi.CustomResourceOptions,
): Promise<ShellRow> {
  // Loaded only when used, so that a roll with no commands needs no plugin.
  const { local } = await import("@pulumi/command");
  const resource = new local.Command(
    name,
    {
      create: pulumi.secret(step.command),
      dir: relative(process.cwd(), projectFolder()) || undefined,
      interpreter: REPORT_STATUS,
      environment: { ...environment, ...step.environment },
      // The provider's own logging stops reading at a line over 64 KiB, which would hang the command.
      logging: "none",
      addPreviousOutputInEnv: false,
    },
    { ...opts, additionalSecretOutputs: ["stdout", "stderr"] },
  );
  const result = resource.stdout.apply((stdout) => {
    const [, output = "", status = "1"] = /^(.*?)\n?exit status (\d+)$/s.exec(stdout) ?? [];
    return { name: step.name, exitCode: Number(status), output: output.trim().slice(-2_000) };
  });
  return { resource, result };
}
