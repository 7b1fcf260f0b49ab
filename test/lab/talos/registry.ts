import { createHash } from "node:crypto";
import { status } from "@grpc/grpc-js";
import semver from "semver";
import type { TalosSpec } from "./spec";
import { StatusError } from "./wire";

/** What an installer image puts on a disk. */
export interface Image {
  version: string;
  schematic?: string;
  extensions: string[];
  /** Signed for Secure Boot. */
  signed: boolean;
}

const sha256 = (text: string) => createHash("sha256").update(text).digest("hex");
const bare = (extension: string) => extension.replace(/^siderolabs\//, "");

/** The ID that the image factory gives a schematic with just these extensions, in this order. */
export function schematicId(extensions: string[]): string {
  if (extensions.length === 0) return sha256("customization: {}\n");
  const items = extensions.map((name) => `            - siderolabs/${bare(name)}\n`).join("");
  return sha256(`customization:\n    systemExtensions:\n        officialExtensions:\n${items}`);
}

const COMMON_SCHEMATICS = [[], ["iscsi-tools"], ["iscsi-tools", "util-linux-tools"]];

/** Stands for the image factory and for the registry of the stock installer. */
export class Registry {
  private readonly schematics = new Map(COMMON_SCHEMATICS.map((names) => [schematicId(names), names]));

  constructor(specs: TalosSpec[]) {
    for (const { schematics, schematic, extensions } of specs) {
      const own = schematic ?? schematicId(extensions ?? []);
      if (extensions && !this.schematics.has(own)) this.schematics.set(own, extensions.map(bare));
      for (const [id, names] of Object.entries(schematics)) this.schematics.set(id, names.map(bare));
    }
  }

  /** The image that a scenario's node starts with. */
  imageFor({ version, schematic, extensions = [], secureBoot }: TalosSpec): Image {
    const id = schematic === null ? undefined : (schematic ?? schematicId(extensions));
    return {
      version,
      schematic: id,
      extensions: this.schematics.get(id ?? "") ?? extensions.map(bare),
      signed: secureBoot,
    };
  }

  /** An image, and its name pinned to a digest. */
  fetch(reference: string, running: Image): { image: Image; pinned: string } {
    const [, repository = "", tag = ""] = /^([^@]+):(v[^:@/]+)(@sha256:\w+)?$/.exec(reference) ?? [];
    const schematic = /\/([0-9a-f]{64})$/.exec(repository)?.[1];
    const isWithdrawn = () => repository === "ghcr.io/siderolabs/installer" && semver.gte(tag, "1.14.0-0");
    if (!semver.valid(tag) || isWithdrawn()) throw notFound(reference);

    const extensions = schematic ? (this.schematics.get(schematic) ?? running.extensions) : [];
    return {
      image: { version: tag, schematic, extensions, signed: repository.includes("installer-secureboot") },
      pinned: `${repository}@sha256:${sha256(`${repository}:${tag}`)}`,
    };
  }
}

export function notFound(reference: string): StatusError {
  const cause = `failed to resolve reference "${reference}": ${reference}: not found`;
  return new StatusError(status.NOT_FOUND, `error pulling image: failed to pull image "${reference}": ${cause}`);
}
