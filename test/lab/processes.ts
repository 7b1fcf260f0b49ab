import { type ChildProcess, spawn, type SpawnOptions } from "node:child_process";
import { once } from "node:events";
import { closeSync, mkdirSync, openSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { suppliedProgram } from "./supplied";

/** Starts the lab's processes. The reaper ends them, and their descendants, however the lab itself ends. */
export class Processes {
  private readonly reaper: ChildProcess;
  private readonly reaped: Promise<unknown>;
  private onServerExit?: (error: Error) => void;

  constructor(private readonly directory: string) {
    mkdirSync(join(directory, "logs"));
    this.reaper = spawn(process.execPath, [join(__dirname, "reaper.mjs"), directory], {
      detached: true,
      stdio: ["pipe", "ignore", "ignore"],
      env: { LAB_KEEP: process.env.LAB_KEEP },
    });
    this.reaped = once(this.reaper, "exit");
  }

  /** By default in a process group of its own, where a Ctrl-C meant for a command does not reach it. */
  spawn(command: string, args: string[], options: SpawnOptions = {}): ChildProcess {
    if (this.reaper.stdin!.writableEnded) throw new Error("The lab has stopped.");
    const env = { ...(options.env ?? process.env), LAB_DIRECTORY: this.directory };
    const child = spawn(command, args, { detached: true, ...options, env });
    if (child.pid) this.tell(`+${child.pid}`);
    child.once("exit", () => this.tell(`-${child.pid}`));
    return child;
  }

  /** A server whose output goes to logs/NAME.log. */
  daemon(name: string, command: string, args: string[]): ChildProcess {
    const log = openSync(this.logPath(name), "a");
    // Collecting garbage less often makes Go programs start sooner.
    const child = this.spawn(suppliedProgram(command) ?? command, args, {
      stdio: ["ignore", log, log],
      env: { PATH: process.env.PATH, GOGC: "300" },
    });
    closeSync(log);
    child.once("exit", () => this.onServerExit?.(new Error(`${name} will not start:\n${this.logTail(name)}`)));
    return child;
  }

  /** Fails at once, naming the server, if one exits meanwhile. Otherwise whatever waits for it would only time out. */
  async whileStarting(start: () => Promise<void>): Promise<void> {
    const exit = new Promise((_, reject) => (this.onServerExit = reject));
    await Promise.race([start(), exit]).finally(() => (this.onServerExit = undefined));
  }

  logTail(name: string): string {
    return readFileSync(this.logPath(name), "utf8").slice(-2000);
  }

  async stop(): Promise<void> {
    this.reaper.stdin!.end();
    await this.reaped;
  }

  private logPath(name: string): string {
    return join(this.directory, "logs", `${name}.log`);
  }

  private tell(line: string): void {
    if (!this.reaper.stdin!.writableEnded) this.reaper.stdin!.write(`${line}\n`);
  }
}
