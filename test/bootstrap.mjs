// Makes a fresh clone ready: installs the npm packages if they are missing, then builds.
import { spawnSync } from "node:child_process";
import { existsSync } from "node:fs";
import { fileURLToPath } from "node:url";

const root = fileURLToPath(new URL("..", import.meta.url));

function run(command, ...args) {
  // Standard output belongs to whatever runs after this.
  const { status } = spawnSync(command, args, { cwd: root, stdio: ["ignore", 2, 2] });
  if (status !== 0) process.exit(status ?? 1);
}

if (!existsSync(`${root}node_modules/.package-lock.json`)) run("npm", "ci", "--ignore-scripts", "--include=dev");
run(process.execPath, "node_modules/typescript/bin/tsc");
run(process.execPath, "bundle.mjs");
