// The programs in LAB_PROGRAMS, which the lab prefers to its own.
import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { readdirSync, statSync } from "node:fs";
import { basename, join, resolve } from "node:path";
import { createInterface } from "node:readline";
import { text } from "node:stream/consumers";
import { promisify } from "node:util";

const START_TIMEOUT = 60_000;
/** For those that do not take `--version`. */
const VERSION_ARGS: Record<string, string[]> = {
  etcdctl: ["version"],
  kubeadm: ["version", "--output=short"],
  kubectl: ["version", "--client"],
  pulumi: ["version"],
  ssh: ["-V"],
  talosctl: ["version", "--client", "--short"],
};

const announced = new Set<string>();

/** By name. Empty without LAB_PROGRAMS. */
export function suppliedPrograms(): Map<string, string> {
  if (!process.env.LAB_PROGRAMS) return new Map();
  // npm runs a script in the package's folder, and says where it was invoked.
  const folder = resolve(process.env.INIT_CWD ?? ".", process.env.LAB_PROGRAMS);
  if (!statSync(folder, { throwIfNoEntry: false })?.isDirectory())
    throw new Error(`LAB_PROGRAMS: ${folder} is not a folder. Name the folder that holds the programs.`);
  const entries = readdirSync(folder, { withFileTypes: true }).filter((entry) => !entry.isDirectory());
  return new Map(entries.map(({ name }) => [name, join(folder, name)]));
}

/** Its path, if LAB_PROGRAMS has it. The first use prints its version, or throws if it will not start. */
export function suppliedProgram(name: string, versionArgs?: string[]): string | undefined {
  const path = suppliedPrograms().get(name);
  if (path) announceProgram(path, versionArgs);
  return path;
}

export function announceProgram(path: string, args = VERSION_ARGS[basename(path)] ?? ["--version"]): void {
  if (announced.has(path)) return;
  requireExecutable(path);
  const env = { ...process.env, PULUMI_SKIP_UPDATE_CHECK: "true" };
  const { error, status, signal, stdout, stderr } = spawnSync(path, args, {
    env,
    encoding: "utf8",
    timeout: START_TIMEOUT,
  });
  if (error && "code" in error && error.code === "ENOENT") throw willNotStart(path, "its interpreter is missing");
  if (error) throw willNotStart(path, error.message);
  if (status !== 0) throw willNotStart(path, `\`${args.join(" ")}\` ended with ${status ?? signal}\n${stderr}`);
  announce(path, /v?\d+\.\d+[\w.+-]*/.exec(stdout + stderr)?.[0]);
}

/** For a script that only starts another program, and so has no version of its own. */
export function announceScript(path: string): void {
  requireExecutable(path);
  announce(path);
}

/** A resource plugin has no flag for its version. It prints a port, and answers there. */
export async function announcePlugin(path: string): Promise<void> {
  if (announced.has(path)) return;
  requireExecutable(path);
  const plugin = spawn(path, { stdio: ["ignore", "pipe", "pipe"], timeout: START_TIMEOUT });
  const complaint = text(plugin.stderr);
  const ended = once(plugin, "close").then(async ([code, signal]) => {
    throw new Error(`it ended with ${code ?? signal}\n${await complaint}`);
  });
  const version = once(createInterface(plugin.stdout), "line").then(([port]) => pluginVersion(port));
  try {
    announce(path, await Promise.race([version, ended]));
  } catch (error) {
    throw willNotStart(path, (error as Error).message);
  } finally {
    plugin.kill();
  }
}

async function pluginVersion(port: string): Promise<string> {
  const [{ credentials }, { ResourceProviderClient }, { Empty }] = await Promise.all([
    import("@grpc/grpc-js"),
    import("@pulumi/pulumi/proto/provider_grpc_pb"),
    import("google-protobuf/google/protobuf/empty_pb").then((loaded) => loaded.default),
  ]);
  const options = { "grpc.enable_http_proxy": 0 };
  const client = new ResourceProviderClient(`127.0.0.1:${port}`, credentials.createInsecure(), options);
  try {
    return (await promisify(client.getPluginInfo.bind(client))(new Empty())).getVersion();
  } finally {
    client.close();
  }
}

function requireExecutable(path: string): void {
  const stats = statSync(path, { throwIfNoEntry: false });
  if (!stats) throw willNotStart(path, "it is a broken link");
  if (!(stats.mode & 0o111)) throw willNotStart(path, "it is not executable. Run chmod +x on it.");
}

function announce(path: string, version = ""): void {
  if (announced.has(path)) return;
  announced.add(path);
  // Standard output belongs to the lab's command.
  process.stderr.write(`Using ${`${basename(path)} ${version}`.trim()} (${path})\n`);
}

function willNotStart(path: string, cause: string): Error {
  return new Error(`${basename(path)} will not start (${path}): ${cause.trim().slice(0, 1000)}`);
}
