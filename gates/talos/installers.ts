// Which installer follows from the one that a node's machine config names.
import semver from "semver";
import type { MachineFacts } from "../../cluster/machines/machine";
import {
  EMPTY_SCHEMATIC,
  factoryImage,
  parseInstallerImage,
  PUBLIC_FACTORY,
  STOCK_INSTALLER,
  stockImage,
} from "../../cluster/talos/image";

type Node = Pick<MachineFacts, "schematic" | "secureBoot" | "platform">;

export function isPublicInstaller(image: string): boolean {
  const { repository, registry } = parseInstallerImage(image);
  return repository === STOCK_INSTALLER || registry === PUBLIC_FACTORY;
}

/** The node's own image at `version`, from where the operator is known to get it. Otherwise the reason for none. */
export function installerAt(node: Node, version: string, declared?: string): { image?: string; problem?: string } {
  const { schematic, secureBoot, platform } = node;
  const known = declared === undefined ? undefined : parseInstallerImage(declared);
  const isAlike = known?.secureBoot === secureBoot;
  if (known && isAlike && known.version === version && known.schematic === schematic) return { image: declared };
  if (schematic && known?.schematic && isAlike)
    return { image: `${known.repository.replace(known.schematic, schematic)}:${version}` };
  if (!declared || isPublicInstaller(declared)) {
    if (schematic) return { image: factoryImage({ schematic, version, secureBoot, platform }) };
    return { image: stockImage(version), problem: whyNoStockImage(version) };
  }
  // A tag such as `v1.13.7-mine` or `latest` says nothing of what the next one is called.
  const isRelease =
    known?.version && /^$|^(alpha|beta|rc)\.\d+$/.test(semver.prerelease(known.version)?.join(".") ?? "");
  if (isRelease && !known.schematic) return { image: `${known.repository}:${version}` };
  return {
    problem: `its machine config names the installer ${declared}, whose tag does not say how to name the one for ${version}`,
  };
}

export function whyNoStockImage(version: string): string | undefined {
  return stockImage(version)
    ? undefined
    : `${STOCK_INSTALLER} has no ${version}, since from 1.14 only the image factory has installers`;
}

/** The factory's equal of the stock installer. */
export function plainFactoryImage({ secureBoot, platform }: Node, version: string): string {
  return factoryImage({ schematic: EMPTY_SCHEMATIC, version, secureBoot, platform });
}
