// What a node's patches say of its image and its name. They are searched, not applied.
import { readdirSync, realpathSync, statSync } from "node:fs";
import { join, relative } from "node:path";
import { type Document, isAlias, isMap, isScalar, parseAllDocuments } from "yaml";
import { InputError } from "../../util/errors";
import { parseYamlDocuments, readUserFile } from "../../util/files";
import { isHidden } from "./file";
import { approximate, UNKNOWN } from "./template";

/** topf's own pattern, which is not anchored: it also takes a backup such as `a.yaml.bak`. */
const PATCH_NAME = /\.ya?ml/;
const MAX_FILES = 10_000;

/** Where each may be set: a document's kind, which the legacy one lacks, and then the keys. */
const PLACES = {
  image: [
    ["", "machine", "install", "image"],
    ["UnattendedInstallConfig", "installer", "image"],
  ],
  hostname: [
    ["", "machine", "network", "hostname"],
    ["HostnameConfig", "hostname"],
  ],
  keepsDomain: [["", "machine", "kubelet", "registerWithFQDN"]],
  virtualAddress: [
    ["Layer2VIPConfig", "name"],
    ["HCloudVIPConfig", "name"],
  ],
};
type Subject = keyof typeof PLACES;

/** A template that is no YAML is taken to set whatever it mentions. */
const MENTIONS: Record<Subject, RegExp[]> = {
  image: [/\binstall(er)?"?:/, /\bimage"?:/],
  hostname: [/\bhostname"?:/],
  keepsDomain: [/registerWithFQDN/],
  virtualAddress: [/VIPConfig/],
};

export interface Setting {
  /** From the patches' folder. */
  file: string;
  /** Absent where it is computed, conditional or encrypted. */
  value?: string;
}

/** In the order in which topf applies them, so the last one wins. */
export type Settings = Record<Subject, Setting[]>;

export class Patches {
  private readonly listings = new Map<string, string[]>();
  private readonly texts = new Map<string, string>();
  /** By text, since most patches are the same for every node. */
  private readonly findings = new Map<string, [Subject, string | undefined][]>();
  private seen = 0;

  constructor(private readonly folder: string) {}

  of(role: string, host: string, field: (names: string[]) => unknown): Settings {
    const settings: Settings = { image: [], hostname: [], keepsDomain: [], virtualAddress: [] };
    for (const path of ["all", role, join("node", host)].flatMap((name) => this.filesIn(name))) {
      const written = this.texts.get(path) ?? readUserFile(path);
      if (!this.texts.has(path) && !path.endsWith(".tpl")) parseYamlDocuments(written, path);
      this.texts.set(path, written);
      const text = path.endsWith(".tpl") ? approximate(written, field) : written;
      const found = this.findings.get(text) ?? search(text);
      this.findings.set(text, found);
      for (const [subject, value] of found) settings[subject].push({ file: relative(this.folder, path), value });
    }
    return settings;
  }

  private filesIn(name: string): string[] {
    const files = this.listings.get(name) ?? this.walk(join(this.folder, name), []);
    this.listings.set(name, files);
    return files;
  }

  private walk(path: string, above: string[]): string[] {
    const stats = statSync(path, { throwIfNoEntry: false });
    if (!stats) return [];
    if (++this.seen > MAX_FILES)
      throw new InputError(`${this.folder}: holds more than the limit of 10,000 patches. Check patchesDir.`);
    if (!stats.isDirectory()) return PATCH_NAME.test(path.replace(/.*[\\/]/, "")) ? [path] : [];
    const real = realpathSync(path);
    if (above.includes(real)) throw new InputError(`${path}: links to a folder above itself. Remove the link.`);
    return readdirSync(path)
      .sort()
      .flatMap((name) => this.walk(join(path, name), [...above, real]));
  }
}

function search(text: string): [Subject, string | undefined][] {
  // Both branches of a condition are left in, so a key may stand twice.
  const documents = parseAllDocuments(text, { uniqueKeys: false, logLevel: "silent" });
  const isBroken = documents.some(({ errors }) => errors.length > 0);
  return (Object.keys(PLACES) as Subject[]).flatMap((subject) => {
    const unknown = MENTIONS[subject].every((pattern) => pattern.test(text)) ? [undefined] : [];
    const values = isBroken ? unknown : documents.flatMap((document) => valuesIn(document, PLACES[subject]));
    return values.map((value): [Subject, string | undefined] => [subject, value]);
  });
}

function valuesIn(document: Document, places: string[][]): (string | undefined)[] {
  const kind = document.get("kind") ?? "";
  return places.flatMap(([wanted, ...keys]) => (kind === wanted ? valuesAt(document, document.contents, keys) : []));
}

function valuesAt(document: Document, start: unknown, [key, ...rest]: string[]): (string | undefined)[] {
  const node = isAlias(start) ? start.resolve(document) : start;
  if (isScalar(node)) {
    const text = node.value === null ? "" : (node.source ?? "");
    if (text.includes(UNKNOWN) || isHidden(text)) return [undefined];
    return key === undefined && text ? [text] : [];
  }
  if (!isMap(node)) return [];
  if (key === undefined) return [undefined];
  return node.items.flatMap((pair) => {
    const name = isScalar(pair.key) ? String(pair.key.source) : UNKNOWN;
    if (name === key) return valuesAt(document, pair.value, rest);
    return name === "<<" || name === "$patch" || name.includes(UNKNOWN) ? [undefined] : [];
  });
}
