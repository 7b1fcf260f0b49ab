// The real programs that the lab runs, pinned and kept in a cache.
import { execFile } from "node:child_process";
import { createHash } from "node:crypto";
import { existsSync, mkdirSync, mkdtempSync, realpathSync, rmSync, symlinkSync } from "node:fs";
import { homedir } from "node:os";
import { delimiter, dirname, join } from "node:path";
import { promisify } from "node:util";

const CLUSTER_PACKAGES = ["kubernetes-server=1.34.3", "kubernetes-client=1.34.3", "etcd=3.4.16", "talosctl=1.12.6"];
const PULUMI_PACKAGE = "pulumi-core=3.125.0";
const CLUSTER_PROGRAMS = ["etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubectl", "talosctl"];

export const cacheDirectory = join(process.env.XDG_CACHE_HOME || join(homedir(), ".cache"), "paceline");

export function onPath(program: string): string | undefined {
  return (process.env.PATH ?? "")
    .split(delimiter)
    .map((folder) => join(folder, program))
    .find((path) => existsSync(path));
}

/** An ordinary Pulumi install has its language hosts beside the engine. conda-forge's build is the engine alone. */
export function hasOrdinaryPulumi(): boolean {
  const pulumi = onPath("pulumi");
  return pulumi !== undefined && existsSync(join(dirname(realpathSync(pulumi)), "pulumi-language-nodejs"));
}

/** Installs what is missing. With `bin` first on PATH, every program that the lab needs is found. */
export async function labTools(): Promise<{ bin: string }> {
  const packages = hasOrdinaryPulumi() ? CLUSTER_PACKAGES : [...CLUSTER_PACKAGES, PULUMI_PACKAGE];
  const link = join(cacheDirectory, `tools-${createHash("sha256").update(packages.join()).digest("hex").slice(0, 12)}`);
  const bin = join(link, "bin");
  if (existsSync(bin)) return { bin };

  const installer = ["micromamba", "mamba", "conda"].map(onPath).find(Boolean);
  if (installer) {
    await install(installer, packages, link);
    return { bin };
  }
  const missing = [...CLUSTER_PROGRAMS, "pulumi"].filter((program) => !onPath(program));
  if (missing.length === 0) return { bin: linkProgramsOnPath() };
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
    const options = ["-qy", "-p", prefix, "--override-channels", "-c", "conda-forge"];
    await promisify(execFile)(installer, ["create", ...options, ...packages]);
    if (!existsSync(link)) rmSync(link, { force: true });
    symlinkSync(prefix, link);
  } catch (error) {
    rmSync(attempt, { recursive: true, force: true });
    if (!existsSync(link)) throw error;
  }
}

function linkProgramsOnPath(): string {
  const bin = join(cacheDirectory, "tools-on-path");
  mkdirSync(bin, { recursive: true });
  for (const program of CLUSTER_PROGRAMS) {
    const [found, link] = [realpathSync(onPath(program)!), join(bin, program)];
    rmSync(link, { force: true });
    symlinkSync(found, link);
  }
  return bin;
}
