import { suggestion } from "../../cluster/values";
import type { Finding, Gate, OperationName, Turn } from "../gate";
import { inspectStores } from "./inspect";
import { ownStores } from "./policy";
import type { StoreReport } from "./store";

export { describeStores } from "./catalogue";
export { findException } from "./exceptions";
export { fingerprintStores, inspectStores } from "./inspect";
export type { Exception } from "./policy";
export { storeRow } from "./store";
export type { Edit, Migration, Occasion, Store, StoreReport, StoreRow } from "./store";

const OPERATIONS: OperationName[] = ["upgrade", "rollback", "reboot"];

export const storesGate: Gate<{ reports: StoreReport[]; members: string[] }> = {
  name: "stores",
  phases: ["pre", "return", "post"],

  async read(look, turn) {
    if (!OPERATIONS.includes(turn.operation)) return undefined;
    return { reports: await inspectStores(look, turn), members: look.cluster.members.map((member) => member.name) };
  },

  judge({ reports, members }, turn) {
    return [...reports.flatMap((report) => report.findings), ...(turn.survey ? unknownNodes(members, turn) : [])];
  },
};

function unknownNodes(members: string[], { policy }: Turn): Finding[] {
  const named = [
    ...policy.exceptions.map(({ node }) => ({ node, key: "exceptions" })),
    ...ownStores(policy.stores).flatMap(([name, { nodes }]) =>
      nodes.map((node) => ({ node, key: `stores.${name}.nodes` })),
    ),
  ];
  return named
    .filter(({ node }) => !members.includes(node))
    .map(({ node, key }) => ({
      verdict: "warn",
      found: `${key} names ${node}, which is not a node of this cluster.${suggestion(node, members)}`,
      fix: "Correct or remove the entry.",
    }));
}
