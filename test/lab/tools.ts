// The real programs that the lab runs, pinned and kept in a cache.
import { execFile } from "node:child_process";
import { createHash } from "node:crypto";
import { existsSync, mkdirSync, mkdtempSync, readdirSync, realpathSync, rmSync, symlinkSync } from "node:fs";
import { homedir } from "node:os";
import { delimiter, dirname, join } from "node:path";
import { promisify } from "node:util";
import { announcePlugin, announceProgram, announceScript, suppliedProgram, suppliedPrograms } from "./supplied";

const CLUSTER_PACKAGES = ["kubernetes-server=1.34.3", "kubernetes-client=1.34.3", "etcd=3.4.16", "talosctl=1.12.6"];
const PULUMI_PACKAGE = "pulumi-core=3.125.0";
const CLUSTER_PROGRAMS = ["etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubectl", "talosctl"];
/** The engine looks for these on PATH, and for resource plugins in its own folder. */
export const [LANGUAGE_HOST, DYNAMIC_PROVIDER] = ["pulumi-language-nodejs", "pulumi-resource-pulumi-nodejs"];
export const RESOURCE_PLUGINS = ["command", "kubernetes"];

export { suppliedProgram };
export const cacheDirectory = join(process.env.XDG_CACHE_HOME || join(homedir(), ".cache"), "paceline");

/** LAB_PROGRAMS comes before PATH. */
export function onPath(program: string): string | undefined {
  return suppliedProgram(program) ?? installed(program);
}

function installed(program: string): string | undefined {
  return (process.env.PATH ?? "")
    .split(delimiter)
    .map((folder) => join(folder, program))
    .find((path) => existsSync(path));
}

/** An ordinary Pulumi install has its language hosts beside the engine. conda-forge's build is the engine alone. */
function hasOrdinaryPulumi(): boolean {
  const pulumi = installed("pulumi");
  return pulumi !== undefined && existsSync(join(dirname(realpathSync(pulumi)), LANGUAGE_HOST));
}

/** Installs what is missing. With `bin` first on PATH, every program that the lab needs is found. */
export async function labTools(): Promise<{ bin: string }> {
  const pinned = await pinnedPrograms();
  return { bin: process.env.LAB_PROGRAMS ? await withSupplied(pinned) : pinned };
}

/** Prints the version of each program that every lab uses. */
async function withSupplied(pinned: string): Promise<string> {
  const programs = new Map(readdirSync(pinned).map((name) => [name, join(pinned, name)]));
  const supplied = suppliedPrograms();
  for (const [name, path] of supplied) programs.set(name, path);

  for (const name of ["pulumi", ...CLUSTER_PROGRAMS]) announceProgram(programs.get(name) ?? installed(name)!);
  for (const name of ["node", "etcdctl", "kubeadm", LANGUAGE_HOST]) suppliedProgram(name);
  if (supplied.has(DYNAMIC_PROVIDER)) announceScript(supplied.get(DYNAMIC_PROVIDER)!);
  for (const name of RESOURCE_PLUGINS.map((plugin) => `pulumi-resource-${plugin}`)) {
    if (supplied.has(name)) await announcePlugin(supplied.get(name)!);
    // The engine warns of a plugin that it finds on PATH.
    programs.delete(name);
  }
  return linkFolder(programs);
}

async function pinnedPrograms(): Promise<string> {
  const packages = hasOrdinaryPulumi() ? CLUSTER_PACKAGES : [...CLUSTER_PACKAGES, PULUMI_PACKAGE];
  const link = join(cacheDirectory, `tools-${digest(packages)}`);
  const bin = join(link, "bin");
  if (existsSync(bin)) return bin;

  const installer = ["micromamba", "mamba", "conda"].map(onPath).find(Boolean);
  if (installer) {
    await install(installer, packages, link);
    return bin;
  }
  const missing = [...CLUSTER_PROGRAMS, "pulumi"].filter((program) => !onPath(program));
  if (missing.length === 0) return linkFolder(new Map(CLUSTER_PROGRAMS.map((name) => [name, onPath(name)!])));
  throw new Error(
    `The lab needs ${missing.join(", ")}. Put them on PATH, or install micromamba ` +
      `(https://mamba.readthedocs.io), mamba or conda, and the lab will fetch ${packages.join(", ")} from conda-forge.`,
  );
}

/** A conda environment cannot be moved, so each attempt has its own folder, and a link marks the one that finished. */
async function install(installer: string, packages: string[], link: string): Promise<void> {
  mkdirSync(cacheDirectory, { recursive: true });
  const attempt = mkdtempSync(`${link}-`);
  const prefix = join(attempt, "env");
  console.error(`Installing ${packages.join(", ")} into ${cacheDirectory}`);
  try {
    // With -q, micromamba does not say why it failed.
    const options = ["-y", "-p", prefix, "--override-channels", "-c", "conda-forge"];
    await promisify(execFile)(installer, ["create", ...options, ...packages]);
    if (!existsSync(link)) rmSync(link, { force: true });
    symlinkSync(prefix, link);
  } catch (error) {
    rmSync(attempt, { recursive: true, force: true });
    if (!existsSync(link)) throw error;
  }
}

/** Named after what it holds, so that labs which start together can share it. */
function linkFolder(programs: Map<string, string>): string {
  const bin = join(cacheDirectory, `links-${digest([...programs.values()])}`);
  mkdirSync(bin, { recursive: true });
  for (const [name, path] of programs) {
    try {
      symlinkSync(path, join(bin, name));
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code !== "EEXIST") throw error;
    }
  }
  return bin;
}

function digest(words: string[]): string {
  return createHash("sha256").update(words.join()).digest("hex").slice(0, 12);
}
