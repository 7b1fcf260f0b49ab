import { execFileSync } from "node:child_process";
import { lstatSync, readdirSync, readFileSync, readlinkSync, statSync } from "node:fs";
import { basename, dirname, join, resolve } from "node:path";
import { status } from "@grpc/grpc-js";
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

function* walk(node: TalosNode, root: string, relativeName: string, depth: number): Generator<object> {
  const name = resolve("/", root, relativeName);
  const stats = lstatSync(onDisk(node, name), { throwIfNoEntry: false });
  if (!stats) throw new Error(`lstat ${name}: no such file or directory`);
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
      const stats = statSync(onDisk(node, path), { throwIfNoEntry: false });
      if (!stats) throw new StatusError(status.NOT_FOUND, `stat ${path}: no such file or directory`);
      if (!stats.isFile()) throw new Error("path must be a regular file");
      sendInChunks(send, readFileSync(onDisk(node, path)));
    },
  },

  "MachineService.List": {
    role: "os:reader",
    handle({ node, send }, request: { root: string; recurse: boolean; recursionDepth: number }) {
      for (const entry of walk(node, request.root, ".", request.recurse ? request.recursionDepth || -1 : 1))
        send(entry);
    },
  },

  "MachineService.Copy": {
    role: "os:admin",
    handle({ node, send }, { rootPath }: { rootPath: string }) {
      const root = onDisk(node, rootPath);
      const stats = statSync(root, { throwIfNoEntry: false });
      // Talos reports a failed archive inside the stream, under an OK status.
      if (!stats) return send({ metadata: { error: `lstat ${rootPath}: no such file or directory` } });
      if (stats.isDirectory()) sendArchive(send, root, readdirSync(root));
      else sendArchive(send, dirname(root), [basename(root)]);
    },
  },
};
