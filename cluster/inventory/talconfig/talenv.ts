import { existsSync } from "node:fs";
import { dirname, join } from "node:path";
import { readUserFile } from "../../util/files";
import { CIPHERTEXT, decrypt } from "../common/sops";

const DEFAULT_FILES = ["talenv.yaml", "talenv.sops.yaml", "talenv.yml", "talenv.sops.yml"];
const SOPS_METADATA = /^sops:.*(?:\n(?:[ \t].*)?$)*/m;

/** A variable whose value cannot be known. The message names it and the fix, and holds no value. */
export class Unresolved extends Error {}

/** The variables of a talconfig: a later file wins over an earlier one, and every file over the environment. */
export class Talenv {
  private readonly lastFirst: TalenvFile[];

  constructor(talconfig: string, paths?: string[]) {
    const beside = DEFAULT_FILES.map((name) => join(dirname(talconfig), name));
    this.lastFirst = (paths ?? beside.filter((path) => existsSync(path))).map((path) => new TalenvFile(path)).reverse();
  }

  get(name: string, mayDecrypt: boolean): string | undefined {
    for (const file of this.lastFirst) {
      const value = file.get(name, mayDecrypt);
      if (value !== undefined) return value;
    }
    return Object.hasOwn(process.env, name) ? process.env[name] : undefined;
  }
}

class TalenvFile {
  private readonly text: string;
  private content: Dotenv;
  private sopsFailure?: string;

  constructor(private readonly path: string) {
    this.text = readUserFile(path);
    // SOPS leaves keys readable, so an encrypted file shows which variables it sets.
    this.content = parseDotenv(this.text.includes(CIPHERTEXT) ? this.text.replace(SOPS_METADATA, "") : this.text);
  }

  get(name: string, mayDecrypt: boolean): string | undefined {
    const isEncrypted = (): boolean => this.content.values.get(name)?.includes(CIPHERTEXT) ?? false;
    if (isEncrypted() && mayDecrypt) this.sopsFailure ??= this.decrypt();
    if (isEncrypted()) throw new Unresolved(`${name} is encrypted in ${this.path}, and ${this.sopsFailure}`);
    if (this.content.badLine && this.text.includes(name)) {
      const cause = `line ${this.content.badLine} is not a flat KEY: value, which makes talhelper skip the file`;
      throw new Unresolved(`${name} cannot be read from ${this.path}: ${cause}. Correct that line.`);
    }
    return this.content.values.get(name);
  }

  /** Gives the reason if it fails. */
  private decrypt(): string | undefined {
    const result = decrypt(this.path);
    if ("failure" in result) return result.failure;
    this.content = parseDotenv(result.text);
    return "it is still encrypted after sops has run. Encrypt it only once.";
  }
}

interface Dotenv {
  values: Map<string, string>;
  badLine?: number;
}

const FILLER = /\s+|#.*|(?:---|\.\.\.)(?=\s|$)/y;
const ASSIGNMENT =
  /(?:export[ \t]+)?([\p{L}\p{N}_.]+)[ \t]*[:=][ \t]*(?:"([^]*?)(?<!\\)"|'([^]*?)(?<!\\)'|(?!["'])(.*))/uy;

/** Follows godotenv. The dotenv package differs: it cuts at any `#`, and gives an empty `KEY:` the next line. */
function parseDotenv(text: string): Dotenv {
  const values = new Map<string, string>();
  for (let position = 0; position < text.length;) {
    FILLER.lastIndex = ASSIGNMENT.lastIndex = position;
    const match = FILLER.exec(text) ?? ASSIGNMENT.exec(text);
    if (!match) return { values: new Map(), badLine: text.slice(0, position).split("\n").length };
    position += match[0].length;
    const [, key, doubleQuoted, singleQuoted, bare = ""] = match;
    if (key === undefined) continue;
    const value = doubleQuoted === undefined ? bare.replace(/(^|\s)#.*/, "").trim() : unescape(doubleQuoted);
    values.set(key, singleQuoted ?? expandEarlierKeys(value, values));
  }
  return { values };
}

function unescape(text: string): string {
  return text.replace(/\\([^$])/g, (_, letter: string) => ({ n: "\n", r: "\r" })[letter] ?? letter);
}

// Far longer than any field that is read; it stops keys that each repeat the one before from filling memory.
const MAX_EXPANSION = 4096;

function expandEarlierKeys(text: string, earlier: Map<string, string>): string {
  return text.replace(/\\\$|\$\{?([A-Z0-9_]+)\}?/g, (reference, name?: string) => {
    if (name === undefined) return "$";
    const value = earlier.get(name) ?? "";
    return value.length > MAX_EXPANSION ? reference : value;
  });
}
