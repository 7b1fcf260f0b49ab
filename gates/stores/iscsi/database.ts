// The walk that libopeniscsiusr makes over nodes/<target>/<portal>[/<iface>].
import { posix } from "node:path";
import type { FileEntry } from "../../../cluster/machines/machine";
import { InputError } from "../../../cluster/util/errors";
import { byPath, type Files, follow, readEach, showPath } from "../common/files";
import type { RecordFile } from "./record";

const MAX_RECORDS = 50_000;
const MAX_RECORD_BYTES = 5 * 1024 * 1024;
const MAX_COPY_BYTES = 32 * 1024 * 1024;

/** Folders below nodes/. */
const [TARGET, PORTAL, IFACE] = [1, 2, 3];

export interface StoredRecord extends RecordFile {
  path: string;
  /** Reached through a symbolic link, so replacing the path would not replace the file. */
  linked: boolean;
}

export interface Database {
  root: string;
  records: StoredRecord[];
  /** Entries that stop every parser, whatever the records say. */
  strays: { path: string; problem: string }[];
}

/** An entry under the path by which iscsiadm reaches it. A link that leads nowhere keeps the type `symlink`. */
type Reached = FileEntry & { depth: number; linked: boolean };

/** Undefined when there is no nodes/ folder, which is an empty database. */
export async function readDatabase(files: Files, root: string): Promise<Database | undefined> {
  const path = posix.join(root, "nodes");
  const top = await follow(files, path);
  if (!top) return undefined;
  const start = { ...top, path, depth: 0, linked: top.path !== path };
  const entries = (await walk(files, start, top.path)).sort(byPath);

  const strays = entries.flatMap((entry) => {
    const problem = problemOf(entry);
    return problem ? [{ path: entry.path, problem }] : [];
  });
  const wanted = entries.filter((entry) => entry.type === "file" && entry.depth >= PORTAL);
  if (wanted.length > MAX_RECORDS) {
    throw new InputError(`${path} holds more than the limit of 50,000 records. Delete those of unused targets.`);
  }
  const huge = wanted.find((entry) => entry.size > MAX_RECORD_BYTES);
  if (huge) throw new InputError(`${showPath(huge.path)} is larger than the limit of 5 MB. Move it out of nodes/.`);

  // The listing says what there is. A copy only saves calls, so whatever it lacks or contradicts is read by itself.
  const copied = isWorthCopying(entries) ? await files.copyFolder?.(top.path).catch(() => undefined) : undefined;
  const records = await readEach(wanted, async ({ path, size, depth, linked }) => {
    const copy = copied?.get(path.slice(start.path.length + 1));
    const bytes = copy?.length === size ? copy : await files.readFile(path);
    // A detach removes its record at any time.
    return bytes ? [{ path, bytes, linked, iface: depth === IFACE ? posix.basename(path) : undefined }] : [];
  });
  return { root, records: records.flat(), strays };
}

/** A folder at the last level may hold anything, of any size. */
function isWorthCopying(entries: Reached[]): boolean {
  const sizes = entries.filter(({ type }) => type === "file").map(({ size }) => size);
  const goesDeeper = entries.some(({ type, depth }) => type === "directory" && depth === IFACE);
  return sizes.length > 1 && !goesDeeper && sizes.reduce((sum, size) => sum + size) <= MAX_COPY_BYTES;
}

async function walk(files: Files, from: Reached, realPath: string): Promise<Reached[]> {
  if (from.type !== "directory" || from.depth === IFACE) return [from];
  const found: Reached[][] = [];
  for (const entry of (await files.listFiles(realPath, { recursive: true })) ?? []) {
    const depth = from.depth + entry.path.split("/").length;
    if (depth > IFACE) continue;
    const reached = { ...entry, path: posix.join(from.path, entry.path), depth, linked: from.linked };
    const end = entry.type === "symlink" ? await follow(files, posix.join(realPath, entry.path)) : undefined;
    found.push(end ? await walk(files, { ...end, path: reached.path, depth, linked: true }, end.path) : [reached]);
  }
  return found.flat();
}

function problemOf({ type, depth }: Reached): string | undefined {
  if (type === "directory") return undefined;
  if (type === "symlink") return depth === IFACE ? "is a link that leads nowhere" : undefined;
  if (depth <= TARGET) return "is not a folder";
  return type === "other" ? "is neither a file nor a folder" : undefined;
}
