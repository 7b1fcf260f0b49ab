import { relative } from "node:path";
import * as pulumi from "./sdk";
import { projectFolder } from "../../cluster/util/paths";
import type { ShellStep } from "../framework/step";
import type { ShellResult } from "../record/schema";

/** A Command that fails would cost the stack its outputs, so the wrapper succeeds and prints the real status last. */
const REPORT_STATUS = ["/bin/sh", "-c", '/bin/sh -c "$1" 2>&1; printf "\\nexit status %s" "$?"', "paceline"];

const INPUTS = ["create", "dir", "interpreter", "environment", "logging", "addPreviousOutputInEnv"];
const SECRET_OUTPUTS = ["stdout", "stderr"];

/** Only when used, so that a roll with no commands never starts the plugin. */
const loadSdk = (): Promise<typeof import("@pulumi/command")> => import("@pulumi/command");

export interface ShellResource {
  resource: pulumi.Resource;
  result: pulumi.Output<ShellResult>;
}

export async function runShell(
  name: string,
  step: ShellStep,
  environment: Record<string, pulumi.Input<string>>,
  opts: pulumi.CustomResourceOptions,
): Promise<ShellResource> {
  const { local } = await loadSdk();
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
    { ...opts, additionalSecretOutputs: SECRET_OUTPUTS },
  );
  const result = resource.stdout.apply((stdout) => {
    const [, output = "", status = "1"] = /^(.*?)\n?exit status (\d+)$/s.exec(stdout) ?? [];
    return { name: step.name, exitCode: Number(status), output: output.trim().slice(-2_000) };
  });
  return { resource, result };
}

/** Runs nothing: a resource that exists keeps its inputs, and a new one has no command. */
export async function keepShell(name: string, opts: pulumi.CustomResourceOptions): Promise<pulumi.Resource> {
  const { local } = await loadSdk();
  return new local.Command(name, {}, { ...opts, ignoreChanges: INPUTS, additionalSecretOutputs: SECRET_OUTPUTS });
}
