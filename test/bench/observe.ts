// Runs a command in a lab, and notes its time, its API calls and what its processes used.
import { readdirSync, readFileSync } from "node:fs";
import type { Lab, RunningCommand } from "../lab";
import type { ApiCall } from "../lab/cluster/front";
import type { Span } from "./spans";

const SAMPLE_INTERVAL = 100;
/** /proc counts processor time in hundredths of a second. */
const TICK = 10;

export interface TimedCall {
  time: number;
  /** Such as `list pods`. */
  kind: string;
  bytes: number;
}

export interface Observed extends Span {
  stdout: string;
  calls: TimedCall[];
  /** The processor time of the simulated nodes, in milliseconds. */
  labTime: number;
}

/** Throws unless the command succeeds, since a failed run has no speed. */
export async function observe(lab: Lab, start: () => RunningCommand): Promise<Observed> {
  const times = new Map<ApiCall, number>();
  const note = (call: ApiCall) => times.set(call, Date.now());
  lab.api.on("call", note);
  const [from, usedBefore] = [Date.now(), process.cpuUsage()];
  const { exitCode, output, stdout } = await start().done;
  const [to, { user, system }] = [Date.now(), process.cpuUsage(usedBefore)];
  lab.api.off("call", note);
  if (exitCode !== 0) throw new Error(`The command exited with ${exitCode}:\n${output}`);
  const calls = [...times].map(([call, time]) => ({ time, kind: kindOf(call), bytes: call.bytes }));
  return { from, to, stdout, calls, labTime: (user + system) / 1000 };
}

export function requireNoViolation(lab: Lab): void {
  const { violations } = lab.report();
  if (violations.length > 0) throw new Error(`The referee saw violations:\n${violations.join("\n")}`);
}

export function kindOf({ method, path }: Pick<ApiCall, "method" | "path">): string {
  const { pathname, searchParams } = new URL(path, "https://lab.invalid");
  const parts = /^\/(?:api|apis\/([^/]+))\/[^/]+(?:\/namespaces\/[^/]+)?\/([^/]+)(\/[^/]+)?(\/.+)?$/.exec(pathname);
  if (!parts) return "discovery";
  const [, group, plural, name, subresource = ""] = parts;
  const read = searchParams.has("watch") ? "watch" : name ? "get" : "list";
  const suffix = group && !group.endsWith(".k8s.io") && group.includes(".") ? `.${group}` : "";
  return `${method === "GET" ? read : method.toLowerCase()} ${plural}${suffix}${subresource}`;
}

export interface Usage {
  role: "program" | "provider" | "engine" | "other";
  peakBytes: number;
  /** In milliseconds. */
  processorTime: number;
}

/** Samples a Pulumi command and its descendants until it ends. What the program or provider starts counts as theirs. */
export async function followUsage({ child, done }: RunningCommand): Promise<Usage[]> {
  const latest = new Map<number, Usage>();
  const sample = (pid: number, inherited: Usage["role"] = "other") => {
    const read = (file: string) => readFileSync(`/proc/${pid}/${file}`, "utf8");
    try {
      const peak = /^VmHWM:\s*(\d+) kB/m.exec(read("status"));
      const [user, system] = read("stat").split(") ").at(-1)!.split(" ").slice(11, 13).map(Number);
      const role = pid === child.pid ? "engine" : (roleOf(read("cmdline").split("\0")) ?? inherited);
      // A process that is ending has neither memory nor a command line.
      if (peak && read("cmdline"))
        latest.set(pid, { role, peakBytes: Number(peak[1]) * 1024, processorTime: (user! + system!) * TICK });
      for (const thread of readdirSync(`/proc/${pid}/task`))
        for (const descendant of read(`task/${thread}/children`).match(/\d+/g) ?? [])
          sample(Number(descendant), role === "engine" ? "other" : role);
    } catch (error) {
      if (!["ENOENT", "ESRCH"].includes((error as NodeJS.ErrnoException).code!)) throw error;
    }
  };
  const timer = setInterval(() => sample(child.pid!), SAMPLE_INTERVAL);
  await done;
  clearInterval(timer);
  return [...latest.values()];
}

export function roleOf(args: string[]): "program" | "provider" | undefined {
  const runs = (script: string) => args.some((arg) => arg.includes(`@pulumi/pulumi/cmd/${script}`));
  return runs("run") ? "program" : runs("dynamic-provider") ? "provider" : undefined;
}
