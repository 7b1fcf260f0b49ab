import { z } from "zod";
import type { InventoryNode } from "../../machines/inventory";
import {
  DEFAULT_TEMPLATE,
  installerFor,
  installerFromTemplate,
  isSchematicId,
  OVERRIDE,
  repository,
  schematicOf,
} from "../common/images";
import { flag } from "../common/nodes";
import { identifySchematic, type SchematicId } from "../common/schematic";
import type { Field, Fields } from "./fields";
import { child, type Entry, inherited } from "./file";

type Choice = Pick<InventoryNode, "image" | "schematic" | "extensions" | "source" | "problem">;

const optionalText = z.string().nullish();
const machineSpec = z
  .object({
    mode: optionalText,
    secureboot: flag,
    arch: optionalText,
    useUKI: flag,
    bootMethod: optionalText,
    imageSuffix: optionalText,
  })
  .nullish();

/** Picks installers as `talhelper gencommand upgrade` does. */
export class InstallerChooser {
  // Many nodes share one schematic, through their group or an alias.
  private readonly ids = new Map<unknown, SchematicId>();

  constructor(
    private readonly fields: Fields,
    private readonly version: string,
  ) {}

  choose(entry: Entry, override: string | undefined): Choice {
    if (override && !isSchematicId(override)) return { ...installerFor(override, this.version), source: OVERRIDE };
    const url = this.imageUrl(entry);
    if (override) {
      // The URL may be all that says Secure Boot or names a mirror, so only its ID gives way.
      const replaced = url && schematicOf(url.name);
      if (!replaced) return this.fromTemplate(entry, OVERRIDE, () => ({ id: override }));
      return { ...installerFor(url.name.replace(replaced, override), this.version), source: OVERRIDE };
    }
    if (url) return { ...installerFor(url.name, this.version), source: origin(url.field) };
    const schematic = inherited(entry, "schematic");
    const source = schematic.value ? origin(schematic) : "the default schematic";
    return this.fromTemplate(entry, source, () => this.identify(schematic));
  }

  private imageUrl({ node, group }: Entry): { name: string; field: Field } | undefined {
    for (const field of [child(node, "talosImageURL"), child(group, "talosImageURL")]) {
      const text = this.fields.read(optionalText, field);
      if (text) return { name: this.fields.check(repository, text, field), field };
    }
    return undefined;
  }

  private identify(schematic: Field): SchematicId {
    const id =
      this.ids.get(schematic.value) ?? identifySchematic(this.fields.readStructure(z.unknown(), schematic) ?? {});
    this.ids.set(schematic.value, id);
    return id;
  }

  private fromTemplate(entry: Entry, source: string, identify: () => SchematicId): Choice {
    const factory = (key: string): string | undefined =>
      this.fields.read(optionalText, child(child(entry.top, "imageFactory"), key)) || undefined;
    const template = factory("installerURLTmpl") ?? DEFAULT_TEMPLATE;
    const schematic: SchematicId = template.includes(".ID") ? identify() : { id: "" };
    if ("doubt" in schematic) {
      const fix = "Give the ID from the image factory under images in the stack config, or set talosImageURL.";
      return { source, problem: `Its schematic ID cannot be computed with certainty (${schematic.doubt}). ${fix}` };
    }
    const spec = this.machineSpec(entry);
    const flavour = {
      registry: factory("registryURL"),
      platform: spec?.mode ?? undefined,
      secureBoot: spec?.secureboot,
    };
    const installer = installerFromTemplate(template, schematic.id, this.version, flavour);
    if (installer) return { ...installer, extensions: schematic.extensions, source };
    const cause = "imageFactory.installerURLTmpl, with registryURL and machineSpec.mode, gives no certain image";
    const fix = "Give the installer image under images in the stack config, or set talosImageURL.";
    return { source, problem: `${cause} of ${this.version}: only fields and "if .Secureboot" are evaluated. ${fix}` };
  }

  /** To talhelper, a `machineSpec` that holds only `secureboot: false` is unset. */
  private machineSpec({ node, group }: Entry): z.output<typeof machineSpec> {
    const own = this.fields.readStructure(machineSpec, child(node, "machineSpec"));
    if (own && Object.values(own).some(Boolean)) return own;
    return this.fields.readStructure(machineSpec, child(group, "machineSpec"));
  }
}

function origin({ path }: Field): string {
  return `${String(path.at(-1))} of the ${path[0] === "nodes" ? "node" : `${String(path[0])} section`}`;
}
