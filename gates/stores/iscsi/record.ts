// One node record, read as libopeniscsiusr reads it. No value leaves this file.
import keys from "./keys.json";
import type { Parser } from "./parsers";

const PIECE_BYTES = 2047;
const MAX_KEY_BYTES = 127;
const MAX_VALUE_BYTES = 255;
const MAX_IFACE_NAME = 64;
const NOT_SHOWN = "(not shown)";

// The one character that ends the key is consumed even when it is the "=", so `k=v` is no setting and `k==v` is one.
const SETTING = /^[ \t-\r]*(?![ \t-\r#])([^ \t-\r=]*)[ \t-\r=][ \t-\r]*=[ \t-\r]*([^ \t-\r](?:[^]*[^ \t-\r])?)/;
// The first word is copied to the key's buffer before anything else is checked, so it can crash iscsiadm with no "=".
const OVERLONG_WORD = new RegExp(`^[ \\t-\\r]*(?!#)[^ \\t-\\r=]{${MAX_KEY_BYTES + 1}}`);
const KEY_SHAPE = /^[\w[\]-]+(\.[\w[\]-]+)+$/;
const MAY_BE_SECRET = /\.auth\.|passw|username|secret/i;

const IPV4_KEYS = new Set([...keys.common, ...keys.ipv4]);
const IPV6_KEYS = new Set([...keys.common, ...keys.ipv6]);
const ENUMS = new Map(Object.entries(keys.enums));

export interface RecordFile {
  bytes: Buffer;
  /** The file's name in a portal folder. The old layout has none. */
  iface?: string;
}

export interface LineFault {
  line: number;
  key: string;
  /** `oversized` overruns a buffer in open-iscsi, and the setting may matter too much to drop. */
  kind: "unknown key" | "bad value" | "oversized";
}

/** Each line with its LF, one character for each byte. */
function linesOf(bytes: Buffer): string[] {
  return bytes.toString("latin1").match(/[^\n]*\n|[^\n]+/g) ?? [];
}

/** Every line that would stop this parser, where the real one names only the first. */
export function faultsOf({ bytes, iface = "" }: RecordFile, parser: Parser): LineFault[] {
  const known = iface.slice(0, MAX_IFACE_NAME).includes("ipv6") ? IPV6_KEYS : IPV4_KEYS;
  const kindOf = (key: string, value: string): LineFault["kind"] | undefined => {
    const isOversized = value.length > MAX_VALUE_BYTES;
    if (!known.has(key) && !parser.keys.includes(key)) {
      // An empty key matches an unused slot in open-iscsi's table, which is an error in every build.
      return isOversized || key === "" || !parser.skipsUnknownKeys ? "unknown key" : undefined;
    }
    if (isOversized) return "oversized";
    const choices = ENUMS.get(key);
    return choices && !choices.includes(value) && !parser.values?.[key]?.includes(value) ? "bad value" : undefined;
  };

  return linesOf(bytes).flatMap((text, index): LineFault[] => {
    // A line is read in pieces, and a piece counts only if it reaches its LF before any NUL.
    const piece = text.slice(Math.floor((text.length - 1) / PIECE_BYTES) * PIECE_BYTES);
    if (!piece.endsWith("\n") || piece.includes("\0")) return [];
    if (OVERLONG_WORD.test(piece)) return [{ line: index + 1, key: NOT_SHOWN, kind: "unknown key" }];
    const setting = SETTING.exec(piece);
    if (!setting) return [];
    const [, key = "", value = ""] = setting;
    const kind = kindOf(key, value);
    // What does not look like a key may be part of a value.
    const isShown = piece === text && KEY_SHAPE.test(key);
    return kind ? [{ line: index + 1, key: isShown ? key : NOT_SHOWN, kind }] : [];
  });
}

/** The lines that no digest may cover, since a digest lets a guess be checked. */
export function secretLines(bytes: Buffer): number[] {
  return linesOf(bytes).flatMap((text, index) => (MAY_BE_SECRET.test(text) ? [index + 1] : []));
}

export function withoutLines(bytes: Buffer, lines: number[]): Buffer {
  const dropped = new Set(lines);
  const kept = linesOf(bytes).filter((_, index) => !dropped.has(index + 1));
  return Buffer.from(kept.join(""), "latin1");
}
