import { groupBy } from "../../cluster/util/collections";
import { columns, listSome } from "../../cluster/util/text";
import type { BoundaryRow, Plan } from "./plan";

/** One message, since Pulumi does not list diagnostics in the order of the roll. */
export function describePlan({ via, operation, work, stateBoundary, digest, safeguards, results }: Plan): string {
  const due = work.filter((item) => item.due);
  const rows = work.map((item) => [
    item.due ? `${due.indexOf(item) + 1}.` : "-",
    item.node,
    item.wholeCluster ? "" : item.role,
    item.summary,
  ]);
  if (due.length === 0) return [via, `${operation.name}: nothing to do`, ...indented(rows)].join("\n");

  const images = [...groupBy(due, ({ target }) => target?.image).keys()];
  return [
    via,
    `${operation.name}, one at a time:`,
    ...indented(rows),
    ...(images.length > 0
      ? ["images:", ...images.map((image) => `  ${image.replace(/([0-9a-f]{12})[0-9a-f]{52}/, "$1...")}`)]
      : []),
    ...results.flatMap(({ notes = [] }) => notes),
    "node-local state:",
    ...indented(stateBoundary.map(boundaryCells)),
    ...(safeguards.length > 0 ? [`the digest also covers: ${listSome(safeguards, 20)}`] : []),
    `plan digest: ${digest}`,
  ].join("\n");
}

function boundaryCells({ name, disposition, survives, nodes }: BoundaryRow): string[] {
  const outlives = Object.entries(survives).flatMap(([event, does]) => (does ? event : []));
  const affected = Object.values(nodes).filter(({ findings }) => findings.length > 0).length;
  return [
    name,
    disposition,
    `survives ${outlives.join(", ") || "nothing"}`,
    affected > 0 ? `findings on ${affected} node(s)` : "",
  ];
}

function indented(rows: string[][]): string[] {
  return columns(rows).map((line) => `  ${line}`);
}
