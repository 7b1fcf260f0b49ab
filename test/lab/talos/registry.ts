import { createHash } from "node:crypto";
import { status } from "@grpc/grpc-js";
import semver from "semver";
import { registryTerms } from "../scenario";
import type { TalosSpec } from "./spec";
import { StatusError } from "./wire";

/** What an installer image puts on a disk. */
export interface Image {
  version: string;
  schematic?: string;
  extensions: string[];
  /** Signed for Secure Boot. */
  signed: boolean;
  /** What the installer adds to GRUB's command line. */
  kernelArgs?: string[];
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

const COMMON_EXTENSIONS = [
  "amd-ucode",
  "amdgpu",
  "drbd",
  "gvisor",
  "i915",
  "intel-ucode",
  "nut-client",
  "qemu-guest-agent",
  "tailscale",
  "zfs",
];

const upTo = (last: number) => [...Array(last + 1).keys()];
const PRERELEASES = ["alpha", "beta", "rc"].flatMap((stage) => upTo(3).map((number) => `0-${stage}.${number}`));
/** Far more than there are, so that a scenario can go to a release that Paceline's tables lack. */
const RELEASES = [...upTo(20).map((minor) => `1.${minor}`), "1.99", "2.0"].flatMap((minor) =>
  [...PRERELEASES, ...upTo(99)].map((patch) => `v${minor}.${patch}`),
);

/** Stands for the image factory and for the registry of the stock installer. */
export class Registry {
  private readonly schematics = new Map(COMMON_SCHEMATICS.map((names) => [schematicId(names), names]));

  constructor(
    private readonly specs: TalosSpec[],
    readonly terms = registryTerms.parse({}),
    private readonly missingImages: string[] = [],
  ) {
    for (const { schematics, schematic, extensions } of specs) {
      const own = schematic ?? schematicId(extensions ?? []);
      if (extensions && !this.schematics.has(own)) this.schematics.set(own, extensions.map(bare));
      for (const [id, names] of Object.entries(schematics)) this.schematics.set(id, names.map(bare));
    }
  }

  versions(): string[] {
    return RELEASES.filter((version) => this.hasVersion(version));
  }

  hasVersion(version: string): boolean {
    return ![...this.terms.missingVersions, ...this.terms.withdrawn].includes(version);
  }

  extensionsOf(version: string): string[] {
    const all = new Set([...COMMON_EXTENSIONS, ...[...this.schematics.values()].flat()]);
    return [...all].filter((name) => !this.terms.missingExtensions[version]?.map(bare).includes(name));
  }

  /** One that nobody has named has whatever the nodes have. */
  schematic(id: string): string[] | undefined {
    if (this.terms.missingSchematics.includes(id)) return undefined;
    return this.schematics.get(id) ?? [...new Set(this.specs.flatMap((spec) => this.imageFor(spec).extensions))];
  }

  has(reference: string): boolean {
    const { repository, tag, schematic } = partsOf(reference);
    if (!semver.valid(tag) || !this.hasVersion(tag) || this.missingImages.includes(reference)) return false;
    if (!schematic) return repository !== "ghcr.io/siderolabs/installer" || semver.lt(tag, "1.14.0-0");
    return this.schematic(schematic)?.every((name) => this.extensionsOf(tag).includes(name)) ?? false;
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
    if (!this.has(reference)) throw notFound(reference);
    const { repository, tag, schematic } = partsOf(reference);
    const extensions = schematic ? (this.schematics.get(schematic) ?? running.extensions) : [];
    return {
      image: { version: tag, schematic, extensions, signed: repository.includes("installer-secureboot") },
      pinned: `${repository}@sha256:${sha256(`${repository}:${tag}`)}`,
    };
  }
}

function partsOf(reference: string): { repository: string; tag: string; schematic?: string } {
  const [, repository = "", tag = ""] = /^([^@]+):(v[^:@/]+)(@sha256:\w+)?$/.exec(reference) ?? [];
  return { repository, tag, schematic: /\/([0-9a-f]{64})$/.exec(repository)?.[1] };
}

export function notFound(reference: string): StatusError {
  const cause = `failed to resolve reference "${reference}": ${reference}: not found`;
  return new StatusError(status.NOT_FOUND, `error pulling image: failed to pull image "${reference}": ${cause}`);
}
