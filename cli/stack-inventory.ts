import { connect } from "../cluster/connect";
import { describeError } from "../cluster/errors";
import type { Inventory, InventoryNode } from "../cluster/inventory";
import { selectNodes } from "../components/operations/selection";
import { targetOf } from "../components/operations/upgrade";
import { Look } from "../gates/look";
import { imageOverrideOf, whereaboutsOf } from "../stacks/config";
import { selectedStackConfig } from "./stack";

/** The nodes that the selected stack would act on. The cluster is asked only when there is no inventory. */
export async function stackInventory(): Promise<Inventory> {
  const settings = await selectedStackConfig();
  const whereabouts = whereaboutsOf(settings);
  const { inventory } = whereabouts;
  const isSelected = ({ name, nameIsLabel }: InventoryNode): boolean =>
    !settings.parked.includes(name) && (settings.nodes.length === 0 || settings.nodes.includes(name) || !!nameIsLabel);
  if (inventory) return { ...inventory, nodes: inventory.nodes.filter(isSelected) };

  const cluster = await connect(whereabouts);
  try {
    const survey = { look: new Look(cluster), settings, history: [], imageOverride: imageOverrideOf(settings) };
    const nodes = (await selectNodes(survey)).map(async (member): Promise<InventoryNode> => {
      const { name, role } = member;
      const source = settings.images?.[name] ? "paceline:images" : "the node's own schematic";
      const facts = await survey.look.facts(name).catch((error: unknown) => describeError(error));
      if (typeof facts === "string") return { name, role, source, version: settings.version, problem: facts };
      return { name, role, source, ...(await targetOf(survey, member, facts)) };
    });
    return { kind: cluster.machines.kind, file: "the cluster", virtualAddresses: [], nodes: await Promise.all(nodes) };
  } finally {
    cluster.close();
  }
}
