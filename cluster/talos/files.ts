import { gunzipSync } from "node:zlib";
import { extract } from "tar-stream";
import type { FileEntry } from "../machines/machine";
import { api, type Data } from "./api";
import { TalosError } from "./failures";
import { unlessMissing } from "./resources";
import { collect, type NodeApi } from "./router";

const FILE_TIMEOUT = 60_000;
const MAX_ARCHIVE_BYTES = 128 * 1024 * 1024;
const MISSING = /: (no such file or directory|not a directory)$/;

// Go's file mode keeps the type in its high bits.
const DIRECTORY = 1 << 31;
const SYMLINK = 1 << 27;
const SPECIAL = (1 << 26) | (1 << 25) | (1 << 24) | (1 << 21) | (1 << 19);

/** A stream of data can carry an error under an OK status. */
export function bytesOf({ metadata, bytes }: Data): Buffer {
  if (metadata?.error) throw new TalosError(metadata.error);
  return bytes;
}

export async function readFile(node: NodeApi, path: string, timeout = FILE_TIMEOUT): Promise<Buffer | undefined> {
  const chunks = await unlessMissing(node.readAll(api.read, { path }, timeout));
  return chunks && Buffer.concat(chunks.map(bytesOf));
}

export async function copyFolder(node: NodeApi, path: string): Promise<Map<string, Buffer>> {
  const chunks = await node.readAll(api.copy, { path }, FILE_TIMEOUT);
  const archive = extract();
  archive.end(gunzipSync(Buffer.concat(chunks.map(bytesOf)), { maxOutputLength: MAX_ARCHIVE_BYTES }));
  const files = new Map<string, Buffer>();
  for await (const entry of archive) {
    const parts = await collect(entry as AsyncIterable<Buffer>);
    if (entry.header.type === "file") files.set(entry.header.name, Buffer.concat(parts));
  }
  return files;
}

export async function listFiles(node: NodeApi, root: string, recurse: boolean): Promise<FileEntry[] | undefined> {
  const entries = await unlessMissing(node.readAll(api.list, { root, recurse }, FILE_TIMEOUT)).catch(
    (error: unknown) => {
      // List gives a missing folder no status code of its own.
      if (error instanceof TalosError && MISSING.test(error.message)) return undefined;
      throw error;
    },
  );
  // A file that was deleted during the walk is simply gone. Any other error would hide something.
  const unreadable = entries?.find(({ error }) => error && !MISSING.test(error));
  if (unreadable) throw new TalosError(unreadable.error);
  if (!entries?.some(({ relativeName }) => relativeName === ".")) return undefined;

  return entries
    .filter(({ error, relativeName }) => !error && relativeName !== ".")
    .map(({ relativeName, mode, size, link }) => ({
      path: relativeName,
      type: typeOf(mode),
      size,
      ...(link && { link }),
    }));
}

function typeOf(mode: number): FileEntry["type"] {
  if (mode & DIRECTORY) return "directory";
  if (mode & SYMLINK) return "symlink";
  return mode & SPECIAL ? "other" : "file";
}
