import { isReady, nodes } from "../../cluster/kube/kinds";
import type { Turn } from "../gate";
import type { Look } from "../look";

/** The excused nodes that are out of service now: cordoned, not Ready or gone. */
export async function excusedAndAway(look: Look, turn: Turn): Promise<string[]> {
  if (turn.excused.length === 0) return [];
  const inService = (await look.list(nodes)).filter((node) => isReady(node) && !node.spec.unschedulable);
  return turn.excused.filter((name) => !inService.some((node) => node.metadata.name === name));
}
