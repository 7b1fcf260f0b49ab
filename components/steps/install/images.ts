import type { MachineFacts, Target } from "../../../cluster/machines/machine";
import { machineSettings } from "../../../cluster/talos/machine-settings";
import type { MachineReader } from "../../../gates/framework/cluster-view";
import { lackedBy } from "../../../gates/talos/extensions";
import { installerAt, isPublicInstaller } from "../../../gates/talos/installers";

type Image = Pick<MachineFacts, "version" | "schematic">;

/** An image that does not come from a factory says nothing of its schematic, so there the version decides. */
export function runsTarget(facts: Image, target: Target): boolean {
  return facts.version === target.version && (target.schematic === undefined || facts.schematic === target.schematic);
}

/** A rollback's target was read from the node, so no schematic means none. */
export function runsRollbackTarget(facts: Image, target: Target): boolean {
  return facts.version === target.version && facts.schematic === target.schematic;
}

export function shortImage({ version, schematic }: Pick<Target, "version" | "schematic">): string {
  return schematic ? `${version} (schematic ${schematic.slice(0, 8)})` : version;
}

export function describeChange(from: Pick<Target, "version" | "schematic" | "extensions">, to: Target): string {
  if (from.schematic === to.schematic) return `${from.version} -> ${to.version}`;
  if (!from.extensions || !to.extensions) return `${shortImage(from)} -> ${shortImage(to)}`;
  const changes = Object.entries({
    gains: lackedBy(from.extensions, to.extensions),
    loses: lackedBy(to.extensions, from.extensions),
  }).flatMap(([verb, names]) => (names.length > 0 ? `${verb} ${names.join(", ")}` : []));
  return `${from.version} -> ${to.version}; ${changes.join("; ") || "another schematic, with the same extensions"}`;
}

/** The installer of the node's own image at `version`. `like` is an image that the operator is known to use. */
export async function imageFor(
  machine: MachineReader,
  facts: MachineFacts,
  version: string,
  like?: Target,
): Promise<string | undefined> {
  if (machine.kind !== "talos") return undefined;
  if (facts.schematic && like?.image && like.schematic)
    return like.image.replace(like.schematic, facts.schematic).replace(like.version, version);
  const { installer } = machineSettings((await machine.config()) ?? "");
  const own =
    like?.image && !like.schematic && !isPublicInstaller(like.image) && !facts.schematic ? like.image : undefined;
  return installerAt(facts, version, installer && !isPublicInstaller(installer) ? installer : (own ?? installer)).image;
}
