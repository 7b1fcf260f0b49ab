import type { ConnectionConfig } from "../../cluster/connect";
import { installerFor, readAddressFile, readInventory, readSchematic } from "../../cluster/inventory";
import type { Member } from "../../cluster/machines/members";
import { InputError } from "../../cluster/util/errors";
import { suggestion } from "../../cluster/util/text";
import { traitsOf } from "../../gates/framework/operations";
import type { PlanContext } from "../framework/step";
import { PREFIX } from "./pulumi-config";
import type { StackConfig } from "./schema";

/** Reads the files that the config names. */
export function connectionConfigOf(config: StackConfig): ConnectionConfig {
  const { kubeconfig, talosconfig, images } = config;
  const given = (["inventory", "image", "schematic"] as const).filter((key) => config[key] !== undefined);
  if (given.length > 1) {
    const fix = `Keep one. ${PREFIX}images gives single nodes another image.`;
    throw new InputError(`${given.map((key) => PREFIX + key).join(" and ")}: each names every node's image. ${fix}`);
  }
  // For a Kubernetes upgrade it is not the version of the nodes.
  const version = traitsOf(config).upgradesKubernetes ? undefined : config.version;
  return {
    kubeconfig,
    talosconfig,
    inventory: config.inventory && readInventory(config.inventory, { version, images }),
    fallback: config.addresses ? Object.fromEntries(readAddressFile(config.addresses)) : {},
  };
}

export function imageOverrideOf({ images = {}, image, schematic }: StackConfig): PlanContext["imageOverride"] {
  const spelt = schematic === undefined ? undefined : readSchematic(schematic);
  return (facts, version) => {
    const entry = images[facts.nodeName] ?? image;
    if (entry === undefined && spelt)
      return { ...installerFor(spelt.id, version, facts), extensions: spelt.extensions };
    return entry === undefined ? undefined : installerFor(entry, version, facts);
  };
}

export function requireKnownNodes(key: string, named: string[], members: Member[]): void {
  const names = members.map(({ name }) => name);
  const unknown = named.filter((name) => !names.includes(name));
  const problems = unknown.map(
    (name) => `${PREFIX}${key}: the cluster has no node "${name}".${suggestion(name, names)}`,
  );
  if (problems.length > 0) throw new InputError(...problems);
}
