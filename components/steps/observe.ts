import type { MachineFacts } from "../../cluster/machine";
import { Look } from "../../gates/look";
import { fingerprintStores } from "../../gates/stores";
import type { Observation } from "../record";
import type { Run } from "../step";

/** What the node says of itself, once it answers. */
export async function describeNode(run: Run, node: string): Promise<MachineFacts> {
  const facts = await run.insist(() => run.cluster.machine(node).describe());
  if (facts.nodeName.toLowerCase() !== node) {
    throw new Error(`the address of ${node} leads to ${facts.nodeName}. It may be a VIP: give the node's own address.`);
  }
  return facts;
}

export async function observe(run: Run, node: string): Promise<Observation> {
  const look = new Look(run.cluster);
  const { version, schematic, bootId } = await look.facts(node);
  return { version, schematic, bootId, fingerprints: await fingerprintStores(look, run.settings, node) };
}
