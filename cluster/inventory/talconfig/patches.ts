import { dirname, resolve } from "node:path";
import { z } from "zod";
import { parseYamlDocuments, readUserFile } from "../../util/files";
import { flag, ifReadable } from "../common/nodes";
import type { Field, Fields } from "./fields";
import { child, type Entry, items } from "./file";

/** What a patch says about how a node is named and reached. */
export interface PatchHints {
  unreadable: boolean;
  setsHostname: boolean;
  mayRegisterWithFqdn: boolean;
  virtualAddresses: string[];
}

const vipDocument = z.object({ kind: z.enum(["Layer2VIPConfig", "HCloudVIPConfig"]), name: z.string() });

/** Patches are searched, not applied: a find makes a name a label, and the machine itself then gives its name. */
export class Patches {
  private readonly hints = new Map<unknown, PatchHints>();

  constructor(private readonly fields: Fields) {}

  of({ node, group, top }: Entry): PatchHints[] {
    const overrides = flag.safeParse(this.fields.peek(child(node, "overridePatches"))).data;
    const patches = (overrides ? [top, node] : [top, group, node]).flatMap((part) => items(child(part, "patches")));
    return patches.map((patch) => {
      const hints = this.hints.get(patch.value) ?? this.search(patch);
      this.hints.set(patch.value, hints);
      return hints;
    });
  }

  private search(patch: Field): PatchHints {
    const text = this.textOf(patch);
    const settings = (text ?? "").replace(/(^|\s)#.*/g, "");
    const documents = settings.includes("VIPConfig") ? ifReadable(() => parseYamlDocuments(settings, "")) : [];
    return {
      unreadable: text === undefined,
      setsHostname: /(?<![\w/.-])hostname"?:|\/network\/hostname/.test(settings),
      mayRegisterWithFqdn: /registerWithFQDN(?!"?: +false)/.test(settings),
      virtualAddresses: (documents ?? []).flatMap((document) => vipDocument.safeParse(document).data?.name ?? []),
    };
  }

  private textOf(patch: Field): string | undefined {
    if (typeof patch.value !== "string") return undefined;
    if (!patch.value.startsWith("@")) return patch.value;
    const reference = this.fields.peek(patch);
    if (typeof reference !== "string") return undefined;
    return ifReadable(() => readUserFile(resolve(dirname(this.fields.file), reference.slice(1).trim())));
  }
}
