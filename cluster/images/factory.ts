// The image factory's API. Its registry would build an installer when asked for one, so that is never asked.
import { z } from "zod";
import { UnexpectedReply } from "../util/errors";
import { parseYaml } from "../util/files";
import { accepted, callPublicUrl, decode, type Reply } from "../util/http";
import { listOf } from "../util/schemas";

const schematic = z.object({
  customization: z
    .object({ systemExtensions: z.object({ officialExtensions: listOf(z.string()) }).nullish() })
    .nullish(),
});

export class Factory {
  constructor(readonly host: string) {}

  /** The releases that it offers, or those that it has withdrawn. */
  async versions(which: "offered" | "withdrawn"): Promise<string[]> {
    const reply = await this.get(which === "offered" ? "/versions" : "/versions?broken=true");
    return decode(this.host, reply, z.array(z.string()).nullable()) ?? [];
  }

  /** The official extensions of a release. */
  async extensions(version: string): Promise<string[]> {
    const reply = await this.get(`/version/${encodeURIComponent(version)}/extensions/official`);
    return decode(this.host, reply, z.array(z.object({ name: z.string() }))).map(({ name }) => name);
  }

  /** A schematic's extensions. Null if it was never uploaded. The rest of it may be secret, and is dropped here. */
  async schematic(id: string): Promise<string[] | null> {
    const reply = await this.get(`/schematics/${id}`);
    // An older factory lacks the call, and answers 404 in other words.
    if (reply.status === 404 && reply.body.includes("schematic not found")) return null;
    const parsed = schematic.safeParse(parseYaml(accepted(this.host, reply).body, `the schematic from ${this.host}`));
    if (!parsed.success) throw new UnexpectedReply(`what ${this.host} answers is not a schematic`);
    return parsed.data.customization?.systemExtensions?.officialExtensions ?? [];
  }

  private get(path: string): Promise<Reply> {
    return callPublicUrl(this.host, `https://${this.host}${path}`);
  }
}
