import { readFileSync, statSync } from "node:fs";
import { type Document, isScalar, LineCounter, parseAllDocuments, visit } from "yaml";
import type { z } from "zod";
import { describeError, InputError } from "./errors";
import { safeParse } from "./parsing";

export const MAX_FILE_BYTES = 5 * 1024 * 1024;
const MAX_ALIASES = 10_000;

/** A file that the user wrote, as text with no byte order mark and LF line ends. */
export function readUserFile(path: string): string {
  const stats = statSync(path, { throwIfNoEntry: false });
  if (!stats) throw new InputError(`${path}: no such file. Check the path.`);
  if (stats.isDirectory()) throw new InputError(`${path}: this is a folder. Name the file in it.`);
  if (stats.size > MAX_FILE_BYTES)
    throw new InputError(`${path}: larger than the limit of 5 MB. Is it the right file?`);
  try {
    return new TextDecoder("utf-8", { fatal: true }).decode(readFileSync(path)).replace(/\r\n?/g, "\n");
  } catch (error) {
    throw new InputError(`${path}: ${describeError(error)}. It must be readable, and saved as UTF-8.`);
  }
}

/** The same for what a file would hold, where the config or a program gives that itself. */
export function userText(text: string, origin: string): string {
  if (text.length > MAX_FILE_BYTES) throw new InputError(`${origin}: larger than the limit of 5 MB.`);
  return text.replace(/^\uFEFF/, "").replace(/\r\n?/g, "\n");
}

export const YAML_OPTIONS = { merge: true, logLevel: "silent", uniqueKeys: false } as const;

/**
 * The non-empty documents of a YAML text. Errors give a position and never quote the text, which may be secret. Under
 * `failsafe`, every scalar stays the text that it was written as.
 */
export function parseYamlDocuments(text: string, path: string, schema: "core" | "failsafe" = "core"): unknown[] {
  const lineCounter = new LineCounter();
  const documents = parseAllDocuments(text, { ...YAML_OPTIONS, schema, lineCounter }).map((document): unknown => {
    const pasted = pastingFault(document, text);
    if (pasted) throw new InputError(`${path}:${lineCounter.linePos(pasted.offset).line}: ${pasted.message}`);
    const repeated = repeatedKey(document);
    if (repeated !== undefined) {
      throw new InputError(
        `${path}:${lineCounter.linePos(repeated).line}: not valid YAML (duplicate key). Correct that line.`,
      );
    }
    const [fault] = document.errors;
    if (fault) {
      const cause = fault.code.toLowerCase().replaceAll("_", " ");
      throw new InputError(`${path}:${fault.linePos?.[0].line ?? 1}: not valid YAML (${cause}). Correct that line.`);
    }
    try {
      return document.toJS({ maxAliasCount: MAX_ALIASES }) as unknown;
    } catch (error) {
      // An unquoted password that begins with * is taken for an alias, and the library would quote it.
      throw new InputError(`${path}: ${describeError(error).replace(/: .*/s, "")}. Check its anchors and aliases.`);
    }
  });
  return documents.filter((document) => document !== null);
}

/** What copying from a web page leaves. YAML takes either for text, and may then read the file otherwise with no error. */
function pastingFault(document: Document, text: string): { offset: number; message: string } | undefined {
  let fault: { offset: number; message: string } | undefined;
  visit(document, {
    Scalar(_, { type, range }) {
      if (type !== "PLAIN" || !range) return undefined;
      const [start, end] = range;
      const isFirstInLine = /(^|\n)[ -]*$/.test(text.slice(Math.max(0, start - 200), start));
      const written = `${isFirstInLine ? "\n" : " "}${text.slice(start, end)}`;
      const found = /\n *(?:(```)|(?:[\w.-]+:|-)?\u00a0)/.exec(written);
      if (!found) return undefined;
      const message = found[1]
        ? "a Markdown fence is not YAML. Remove that line, and the other fence."
        : "a no-break space stands where YAML needs a plain one. Type that line's spaces again.";
      fault = { offset: start + found.index, message };
      return visit.BREAK;
    },
  });
  return fault;
}

/** Its offset. The library's own check compares each key with every other, and takes minutes on a large map. */
function repeatedKey(document: Document): number | undefined {
  let offset: number | undefined;
  visit(document, {
    Map(_, { items }) {
      const seen = new Set<unknown>();
      const again = items
        .map(({ key }) => key)
        .filter(isScalar)
        .find(({ value }) => seen.size === seen.add(value).size);
      offset ??= again?.range?.[0];
    },
  });
  return offset;
}

export function parseYaml(text: string, path: string): unknown {
  return onlyDocument(parseYamlDocuments(text, path), path);
}

export function onlyDocument(documents: unknown[], path: string): unknown {
  if (documents.length === 0) throw new InputError(`${path}: the file is empty.`);
  if (documents.length > 1) throw new InputError(`${path}: holds ${documents.length} YAML documents. Keep only one.`);
  return documents[0];
}

/** Validates what a file held, and reports every faulty field at once. */
export function validate<Schema extends z.ZodType>(schema: Schema, value: unknown, path: string): z.output<Schema> {
  const result = safeParse(schema, value);
  if (result.success) return result.data;
  throw new InputError(...result.error.issues.map((issue) => `${path}: ${fieldPath(issue.path)}: ${issue.message}`));
}

export function fieldPath(path: PropertyKey[]): string {
  const parts = path.map((part) => (typeof part === "number" ? `[${part}]` : `.${String(part)}`));
  return parts.join("").replace(/^\./, "") || "top level";
}
