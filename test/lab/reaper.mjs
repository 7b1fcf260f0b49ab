// Outlives one lab. When its standard input closes, because the lab stopped or was killed, it ends every process that
// the lab started and removes the lab's folder. Each input line is +PID for a start or -PID for an exit.
import { existsSync, readdirSync, readFileSync, rmSync } from "node:fs";
import { createInterface } from "node:readline";
import { setTimeout as delay } from "node:timers/promises";

const [directory] = process.argv.slice(2);
const children = new Set();

for await (const line of createInterface({ input: process.stdin })) {
  if (line.startsWith("+")) children.add(Number(line.slice(1)));
  else children.delete(Number(line.slice(1)));
}

/** Pulumi puts each plugin in a process group of its own, so descendants are known by the variable they inherit. */
function descendants() {
  if (!existsSync("/proc")) return [];
  return readdirSync("/proc")
    .map(Number)
    .filter((pid) => {
      try {
        return (
          pid > 0 && readFileSync(`/proc/${pid}/environ`, "utf8").split("\0").includes(`LAB_DIRECTORY=${directory}`)
        );
      } catch {
        return false;
      }
    });
}

function kill(pid) {
  try {
    process.kill(pid, "SIGKILL");
  } catch {
    // It has already gone.
  }
}

for (const pid of children) [-pid, pid].forEach(kill);
for (let left = descendants(); left.length > 0; left = descendants()) {
  left.forEach(kill);
  await delay(10);
}
if (!process.env.LAB_KEEP) rmSync(directory, { recursive: true, force: true, maxRetries: 5 });
