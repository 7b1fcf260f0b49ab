// Stands in for pulumi-resource-command: local.Command and local.run.
import { randomBytes } from "node:crypto";
import { execa } from "execa";
import { servePlugin, showStatus } from "./plugin.mjs";

async function run(urn, script, inputs, previous = {}) {
  if (script === undefined) return { stdout: previous.stdout ?? "", stderr: previous.stderr ?? "" };
  const { interpreter = ["/bin/sh", "-c"], dir, environment, stdin = "", addPreviousOutputInEnv = true } = inputs;
  const earlier = {
    PULUMI_COMMAND_STDOUT: previous.stdout || undefined,
    PULUMI_COMMAND_STDERR: previous.stderr || undefined,
  };
  const env = { ...environment, ...(addPreviousOutputInEnv && earlier) };
  const [program, ...flags] = interpreter;
  const result = await execa(program, [...flags, script], { cwd: dir, env, input: stdin, all: true, reject: false });
  // The real provider shows each line as a passing status, unless told not to. A test for leaks depends on that.
  const logging = inputs.logging ?? "stdoutAndStderr";
  for (const stream of ["stdout", "stderr"])
    if (result[stream] && logging.toLowerCase().includes(stream))
      for (const line of result[stream].split("\n")) await showStatus(urn, line);
  if (result.failed) {
    const cause = result.exitCode === undefined ? result.shortMessage : `exit status ${result.exitCode}`;
    throw new Error(`${cause}: running ${JSON.stringify(script)}:\n${result.all}`);
  }
  return { stdout: result.stdout, stderr: result.stderr };
}

servePlugin("command", {
  async create(urn, inputs) {
    if (!urn.includes("command:local:Command::")) throw new Error("The lab's stand-in runs only local commands.");
    const id = urn.split("::").at(-1) + randomBytes(4).toString("hex");
    return { id, outputs: { ...inputs, ...(await run(urn, inputs.create, inputs)) } };
  },
  update: async (olds, news, urn) => ({ ...news, ...(await run(urn, news.update ?? news.create, news, olds)) }),
  delete: (state, urn) => run(urn, state.delete, state, state),
  invoke: async (inputs) => ({ ...inputs, ...(await run("", inputs.command, inputs)) }),
});
