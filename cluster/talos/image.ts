import semver from "semver";
import { version as versionSchema } from "../util/schemas";

/** The schematic with no customisation: the factory's equal of the stock installer. */
export const EMPTY_SCHEMATIC = "376567988ad370138ad8b2698212367b8edcb69b5fd68c80be1f2ec7d603b4ba";

export const STOCK_INSTALLER = "ghcr.io/siderolabs/installer";
export const PUBLIC_FACTORY = "factory.talos.dev";
const FACTORY_REPOSITORY = /\/(?:[a-z0-9-]+-)?installer(-secureboot)?\/([0-9a-f]{64})$/;

export interface InstallerImage {
  registry: string;
  /** With its registry, as it was written. */
  repository: string;
  /** The repository within its registry. */
  path: string;
  tag?: string;
  digest?: string;
  /** Absent when the name is not an image factory's. */
  schematic?: string;
  secureBoot: boolean;
  /** Absent when the tag is missing or is not a version. */
  version?: string;
}

/** What the name of an installer image says about it. A mirror may put any path before the factory's own. */
export function parseInstallerImage(reference: string): InstallerImage {
  const [, repository = "", tag, digest] = /^(.*?)(?::([^:/@]+))?(?:@(.*))?$/s.exec(reference.trim()) ?? [];
  const [prefix = "", registry = "docker.io"] = /^(localhost|[^/]*[.:][^/]*)\//.exec(repository) ?? [];
  return {
    registry,
    repository,
    path: repository.slice(prefix.length),
    tag,
    digest,
    schematic: FACTORY_REPOSITORY.exec(repository)?.[2],
    secureBoot: /installer-secureboot(\/|$)/.test(repository),
    version: versionSchema.safeParse(tag).data,
  };
}

export interface FactoryImage {
  schematic: string;
  version: string;
  secureBoot: boolean;
  /** As the node reports it, such as `metal` or `nocloud`. */
  platform: string;
}

export function factoryImage({ schematic, version, secureBoot, platform }: FactoryImage): string {
  // Image names are lower case, and one platform, equinixMetal, is not. The installer takes the platform from the
  // running node whatever the image's name, so the name with no platform serves there.
  const prefix = /^[a-z0-9-]+$/.test(platform) ? `${platform}-` : "";
  return `${PUBLIC_FACTORY}/${prefix}installer${secureBoot ? "-secureboot" : ""}/${schematic}:${version}`;
}

/** The installer for a node that has no schematic. Undefined from 1.14, which is published only through the factory. */
export function stockImage(version: string): string | undefined {
  return semver.lt(version, "1.14.0-0") ? `${STOCK_INSTALLER}:${version}` : undefined;
}
