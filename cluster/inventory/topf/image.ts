// Picks a node's installer as `topf upgrade` does.
import { resolve } from "node:path";
import { z } from "zod";
import type { InventoryNode } from "../../machines/inventory";
import { parseYaml, readUserFile } from "../../util/files";
import { version as versionSchema } from "../../util/schemas";
import { type Flavour, installerFor, isSchematicId, OVERRIDE, repository, schematicOf } from "../common/images";
import { flag } from "../common/nodes";
import { identifySchematic, type SchematicId } from "../common/schematic";
import { optionalText, type Path, type TopfFile } from "./file";
import type { Setting } from "./patches";

type Choice = Pick<InventoryNode, "version" | "image" | "schematic" | "extensions" | "source" | "problem">;
export type Schematic = SchematicId & { source: string };

const GIVE_ID = "Give the ID under images in the stack config; `topf schematic-ids` prints it.";
const ID_HINT = 'write an ID of 64 hex digits, or "@" and the path of a schematic';
const schematicId = z
  .string({ error: ID_HINT })
  .trim()
  .transform((text) => (text.startsWith("@") ? text : text.toLowerCase()))
  .refine((text) => text.startsWith("@") || isSchematicId(text), ID_HINT)
  .nullish();
const factory = optionalText.refine(
  (host) => !host || repository.safeParse(`${host}/installer`).success,
  "write a host with no scheme, such as factory.talos.dev",
);
const platform = optionalText.refine((name) => !name || /^[a-z0-9-]+$/.test(name), "write a name such as metal");

export class InstallerChooser {
  private readonly ids = new Map<string, SchematicId>();

  /** `version` wins over the file's and a patch's. */
  constructor(
    private readonly file: TopfFile,
    private readonly version: string | undefined,
  ) {}

  schematicOf(node: Path): Schematic {
    const { value, isOwn } = this.inherited(schematicId, node, "schematicId");
    if (!value) return { ...identifySchematic({}), source: "the default schematic" };
    if (!value.startsWith("@")) return { id: value, source: `schematicId of the ${isOwn ? "node" : "cluster"}` };
    const source = value.slice(1);
    const path = resolve(this.file.folder, source);
    if (!this.ids.has(path)) {
      const text = readUserFile(path);
      const isComputed = path.endsWith(".tpl") && text.includes("{{");
      this.ids.set(path, isComputed ? { doubt: "it is a template" } : identifySchematic(parseYaml(text, path)));
    }
    return { ...this.ids.get(path)!, source };
  }

  choose(node: Path, schematic: Schematic, patch: Setting | undefined, override: string | undefined): Choice {
    const [, name, tag] = /^([^@]+):([\w.-]+)(?:@sha256:[0-9a-f]{64})?$/.exec(patch?.value ?? "") ?? [];
    const patched = repository.safeParse(name).success ? versionSchema.safeParse(tag).data : undefined;
    const version = this.version ?? patched ?? this.versionOf(node);
    if (override && !isSchematicId(override)) return { version, ...installerFor(override, version), source: OVERRIDE };

    if (patch) {
      const source = `the patch ${patch.file}`;
      if (!name || !patched) {
        const cause = patch.value ? "sets an image with no release as its tag" : "may set an image that cannot be read";
        const fix = "Give the installer image under images in the stack config.";
        return { version, source, problem: `The patch ${patch.file} ${cause}, and topf would upgrade to that. ${fix}` };
      }
      if (!override && version === patched)
        return { version, image: patch.value, schematic: schematicOf(`${name}:`), source };
      if (!override) return { version, ...installerFor(name, version), source };
      // The patch may be all that says Secure Boot or names a mirror, so only its ID gives way.
      const replaced = schematicOf(name);
      if (replaced) return { version, ...installerFor(name.replace(replaced, override), version), source: OVERRIDE };
    }
    const flavour = this.flavourOf(node);
    if (override) return { version, ...installerFor(override, version, flavour), source: OVERRIDE };
    const { source } = schematic;
    if ("id" in schematic)
      return { version, ...installerFor(schematic.id, version, flavour), extensions: schematic.extensions, source };
    const problem = `The ID of ${source} cannot be computed with certainty (${schematic.doubt}). ${GIVE_ID}`;
    return { version, source, problem };
  }

  private versionOf(node: Path): string {
    // What was found is not quoted, since it may have been encrypted.
    const hint = "Write one such as v1.13.9, or set version (--version).";
    const full = z.unknown().refine((value) => !value || versionSchema.safeParse(value).success, {
      error: `not a full version. ${hint}`,
    });
    const { value } = this.inherited(full, node, "talosVersion");
    if (!value) throw this.file.fault(["talosVersion"], `missing, and never guessed. ${hint}`);
    return versionSchema.parse(value);
  }

  private flavourOf(node: Path): Flavour {
    return {
      registry: this.inherited(factory, node, "factory").value ?? undefined,
      platform: this.inherited(platform, node, "platform").value ?? undefined,
      // So a node cannot turn it off.
      secureBoot: this.inherited(flag, node, "secureboot").value,
    };
  }

  private inherited<Schema extends z.ZodType>(
    schema: Schema,
    node: Path,
    key: string,
  ): { value: z.output<Schema>; isOwn: boolean } {
    const own = this.file.read(schema, ...node, key);
    return own ? { value: own, isOwn: true } : { value: this.file.read(schema, key), isOwn: false };
  }
}
