// One soak scenario: what its seed decides, and the means by which a fault acts on the roll.
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { reaches, UP } from "../drive";
import type { Lab, RunningCommand, RunResult } from "../lab";
import { withDescendants } from "../lab/services/crash";
import { Dice } from "./dice";

export const STEPS = ["Preflight", "Drain", "Migrate", "Upgrade", "Return", "Recover"];

const PAIRS = [
  ["w-1", "w-2"],
  ["w-1", "w-2"],
  ["w-2", "w-3"],
  ["cp-1", "w-1"],
  ["cp-2", "w-3"],
  ["cp-2", "cp-3"],
];
// All of one iSCSI parser, so that the roll itself is never blocked.
const VERSIONS = ["v1.13.7", "v1.13.6", "v1.13.5"];

export class Trial extends Dice {
  nodes: string[];
  version: string;
  /** What happened, for the log. */
  readonly notes: string[] = [];
  readonly outputs: string[] = [];
  /** A node may be installed again only where the first install did not hold. */
  readonly installsAllowed: Record<string, number> = {};
  config: Record<string, unknown>;
  env: Record<string, string> = {};

  constructor(
    readonly lab: Lab,
    seed: number,
    private readonly base: Record<string, unknown>,
  ) {
    super(seed);
    this.aimAt(this.pick(PAIRS));
    lab.context.timing.rebuild = this.pick([300, 300, 2500]);
  }

  aimAt(nodes: string[]): void {
    this.nodes = nodes;
    this.version = VERSIONS.find((version) => nodes.every((node) => this.lab.report().nodes[node].version !== version));
    this.configure({ ...this.base, nodes, version: this.version });
  }

  configure(config: Record<string, unknown>): void {
    this.config = config;
    this.lab.setConfig(config);
  }

  start(...args: string[]): RunningCommand {
    const up = this.lab.spawn("pulumi", [...UP, "--suppress-outputs", ...args], { env: this.env });
    void up.done.then(({ output }) => this.outputs.push(output));
    return up;
  }

  async pulumi(...args: string[]): Promise<RunResult> {
    const result = await this.lab.run("pulumi", args, { env: this.env });
    this.outputs.push(result.output);
    return result;
  }

  /** Starts the roll, and returns a random while after it has reached one of `steps`. */
  async startUntil(steps = STEPS, nodes = this.nodes): Promise<{ up: RunningCommand; node: string; step: string }> {
    const [node, step, delay] = [this.pick(nodes), this.pick(steps), this.draw(300)];
    const up = this.start();
    await reaches(up, step, node);
    await sleep(delay);
    this.notes.push(`${delay} ms into ${step} of ${node}`);
    return { up, node, step };
  }

  /** The processes under a command, or only those that run the steps. */
  processesOf(up: RunningCommand, only = /./): number[] {
    const commandLine = (pid: number) => {
      try {
        return readFileSync(`/proc/${pid}/cmdline`, "utf8");
      } catch {
        return "";
      }
    };
    return withDescendants(up.child.pid).filter((pid) => only.test(commandLine(pid)));
  }

  shiftClock(milliseconds: number): void {
    const file = join(this.lab.context.directory, "clock");
    writeFileSync(file, String(milliseconds));
    this.env = { NODE_OPTIONS: `--require ${JSON.stringify(join(__dirname, "clock.cjs"))}`, SOAK_CLOCK_FILE: file };
  }
}
