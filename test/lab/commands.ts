import type { ChildProcess } from "node:child_process";
import { constants } from "node:os";
import { isatty } from "node:tty";
import type { Processes } from "./processes";

export interface RunOptions {
  env?: Record<string, string>;
  cwd?: string;
  input?: string;
  /** Gives the command this process's terminal. Its output is then not collected. */
  inherit?: boolean;
}

export interface RunResult {
  /** 128 plus the signal's number if one ended the command, as in a shell. */
  exitCode: number;
  /** Standard output and standard error, as they arrived. */
  output: string;
  stdout: string;
}

export interface RunningCommand {
  readonly child: ChildProcess;
  readonly done: Promise<RunResult>;
  output(): string;
  /** Resolves when the output matches, and rejects if the command ends first. */
  waitForOutput(pattern: RegExp | string): Promise<void>;
  /** Signals the command alone. */
  kill(signal: NodeJS.Signals): void;
  /** Sends SIGINT to the command's process group, as Ctrl-C does. A command that has the terminal gets it from there. */
  interrupt(): void;
}

/** A descendant that outlives the command can hold its output open for ever. */
const OUTPUT_GRACE = 500;

export function startCommand(
  processes: Processes,
  command: string,
  args: string[],
  options: RunOptions,
): RunningCommand {
  const { env, cwd, input, inherit } = options;
  // Only the terminal's own process group can read from it.
  const detached = !(inherit && isatty(0));
  const child = processes.spawn(command, args, { env, cwd, detached, stdio: inherit ? "inherit" : "pipe" });
  let [output, stdout] = ["", ""];
  child.stdin?.on("error", () => undefined).end(input);
  child.stdout?.setEncoding("utf8").on("data", (text: string) => (stdout += text));
  for (const stream of [child.stdout, child.stderr])
    stream?.setEncoding("utf8").on("data", (text: string) => (output += text));

  const done = new Promise<RunResult>((resolve) => {
    const finish = (code: number | null, signal: NodeJS.Signals | null) =>
      resolve({ exitCode: code ?? 128 + constants.signals[signal!], output, stdout });
    child.on("error", (error) => resolve({ exitCode: 127, output: `${command}: ${error.message}\n`, stdout }));
    child.on("close", finish).on("exit", (code, signal) => setTimeout(finish, OUTPUT_GRACE, code, signal).unref());
  });
  const waitForOutput = (pattern: RegExp | string) =>
    new Promise<void>((resolve, reject) => {
      const look = () => (typeof pattern === "string" ? output.includes(pattern) : pattern.test(output)) && resolve();
      for (const stream of [child.stdout, child.stderr]) stream?.on("data", look);
      look();
      void done.then(() => reject(new Error(`${command} ended without printing ${pattern}:\n${output}`)));
    });
  return {
    child,
    done,
    waitForOutput,
    output: () => output,
    kill: (signal) => void child.kill(signal),
    interrupt() {
      if (detached && child.exitCode === null && child.signalCode === null) process.kill(-child.pid!, "SIGINT");
    },
  };
}
