import { posix } from "node:path";
import pLimit from "p-limit";
import type { FileEntry } from "../../../cluster/machines/machine";
import { redact } from "../../../cluster/util/redaction";
import type { MachineReader } from "../../framework/cluster-view";

/** A node's disk, or a copy of part of it. */
export type Files = Pick<MachineReader, "readFile" | "listFiles" | "copyFolder">;

const FILES_AT_ONCE = 16;
const MAX_LINKS = 8;

/** A few at a time. */
export function readEach<Item, Result>(
  items: Item[],
  read: (item: Item, index: number) => Promise<Result>,
): Promise<Result[]> {
  const limit = pLimit(FILES_AT_ONCE);
  return Promise.all(items.map((item, index) => limit(read, item, index)));
}

/** What `path` leads to once links are followed, under its absolute path. Undefined when that is nothing. */
export async function follow(files: Files, path: string, hops = 0): Promise<FileEntry | undefined> {
  const folder = posix.dirname(path);
  const entry = (await files.listFiles(folder))?.find((sibling) => sibling.path === posix.basename(path));
  if (entry?.type !== "symlink") return entry && { ...entry, path };
  if (hops === MAX_LINKS) throw new Error(`${showPath(path)} leads through too many links`);
  return follow(files, posix.resolve(folder, entry.link ?? ""), hops + 1);
}

/** A path can hold a node's address, or control characters. */
export function showPath(path: string): string {
  return redact(path).replace(/\p{Cc}/gu, "?");
}

export function byPath(a: { path: string }, b: { path: string }): number {
  return a.path < b.path ? -1 : 1;
}
