import { execFileSync } from "node:child_process";
import { lstatSync, readdirSync, readFileSync, readlinkSync, type Stats, statSync } from "node:fs";
import { basename, dirname, join, resolve } from "node:path";
import { status } from "@grpc/grpc-js";
import semver from "semver";
import { cmdline } from "./cmdline";
import type { TalosNode } from "./node";
import { type Methods, StatusError } from "./wire";

const CHUNK = 32 * 1024;
const GO_MODE = { directory: 2 ** 31, symlink: 2 ** 27 };

const onDisk = ({ host }: TalosNode, path: string) => join(host.disk, resolve("/", path));

export function sendArchive(send: (message: object) => void, cwd: string, names: string[]): void {
  const options = { cwd, input: names.join("\0"), maxBuffer: Infinity };
  sendInChunks(send, execFileSync("tar", ["-cz", "--null", "-T", "-"], options));
}

function sendInChunks(send: (message: object) => void, content: Buffer): void {
  for (let start = 0; start < content.length; start += CHUNK) send({ bytes: content.subarray(start, start + CHUNK) });
}

/** Fails in Go's words. */
function look(node: TalosNode, call: "stat" | "lstat", path: string): Stats {
  try {
    return (call === "stat" ? statSync : lstatSync)(onDisk(node, path));
  } catch (error) {
    const { code } = error as NodeJS.ErrnoException;
    if (code === "ENOTDIR") throw new Error(`${call} ${path}: not a directory`);
    if (code !== "ENOENT") throw error;
    const message = `${call} ${path}: no such file or directory`;
    throw new StatusError(call === "stat" ? status.NOT_FOUND : status.UNKNOWN, message);
  }
}

/** A link is followed where a walk begins, and nowhere else. */
function followed(node: TalosNode, path: string, linksLeft = 255): string {
  if (!look(node, "lstat", path).isSymbolicLink()) return path;
  if (linksLeft === 0) throw new Error("EvalSymlinks: too many links");
  return followed(node, resolve("/", dirname(path), readlinkSync(onDisk(node, path))), linksLeft - 1);
}

function* walk(node: TalosNode, root: string, relativeName: string, depth: number): Generator<object> {
  const name = resolve("/", root, relativeName);
  const stats = look(node, "lstat", name);
  const [isDir, isLink] = [stats.isDirectory(), stats.isSymbolicLink()];
  yield {
    name,
    relativeName: relativeName === "." && !isDir ? basename(name) : relativeName,
    size: stats.size,
    mode: (stats.mode & 0o777) + (isDir ? GO_MODE.directory : 0) + (isLink ? GO_MODE.symlink : 0),
    modified: Math.floor(stats.mtimeMs / 1000),
    isDir,
    link: isLink ? readlinkSync(onDisk(node, name)) : "",
  };
  if (!isDir || depth === 0) return;
  for (const child of readdirSync(onDisk(node, name)).sort())
    yield* walk(node, root, join(relativeName, child), depth - 1);
}

export const fileMethods: Methods = {
  "MachineService.Read": {
    role: "os:admin",
    handle({ node, send }, { path }: { path: string }) {
      if (path === "/proc/sys/kernel/random/boot_id") return send({ bytes: Buffer.from(`${node.host.bootId}\n`) });
      if (path === "/proc/cmdline")
        return send({ bytes: Buffer.from(cmdline(node.bootloader.running, node.spec.firmware, node.spec.platform)) });
      if (!look(node, "stat", path).isFile()) throw new Error("path must be a regular file");
      sendInChunks(send, readFileSync(onDisk(node, path)));
    },
  },

  "MachineService.List": {
    role: "os:reader",
    handle({ node, send }, request: { root: string; recurse: boolean; recursionDepth: number }) {
      const depth = request.recurse ? request.recursionDepth || -1 : 1;
      for (const entry of walk(node, followed(node, request.root), ".", depth)) send(entry);
    },
  },

  "MachineService.Copy": {
    role: "os:admin",
    handle({ node, send }, { rootPath }: { rootPath: string }) {
      const root = onDisk(node, rootPath);
      const stats = statSync(root, { throwIfNoEntry: false });
      if (!stats) {
        const error = `lstat ${rootPath}: no such file or directory`;
        if (semver.gte(node.version, "1.14.0-0")) throw new Error(error);
        // An earlier Talos reports a failed archive inside the stream, under an OK status.
        return send({ metadata: { error } });
      }
      if (stats.isDirectory()) sendArchive(send, root, readdirSync(root));
      else sendArchive(send, dirname(root), [basename(root)]);
    },
  },
};
