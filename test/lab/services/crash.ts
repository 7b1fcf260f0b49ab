import { readdirSync, readFileSync } from "node:fs";
import type { Lab, RunningCommand } from "..";

export function withDescendants(pid: number): number[] {
  try {
    const lists = readdirSync(`/proc/${pid}/task`).map((task) =>
      readFileSync(`/proc/${pid}/task/${task}/children`, "utf8"),
    );
    return [pid, ...lists.join(" ").split(" ").filter(Boolean).map(Number).flatMap(withDescendants)];
  } catch {
    return [];
  }
}

/** Ends `pulumi up` as a power cut would. Killing only the engine would leave its provider alive to clean up. */
export async function crash(lab: Lab, command: RunningCommand): Promise<void> {
  const pids = withDescendants(command.child.pid!);
  if (pids.length < 2) throw new Error("The command has no descendants to end.");
  for (const signal of ["SIGSTOP", "SIGKILL"]) for (const pid of pids) process.kill(pid, signal);
  await command.done;
  await lab.run("pulumi", ["cancel", "--yes"]);
}
