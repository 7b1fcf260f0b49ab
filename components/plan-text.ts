import { groupBy, listSome } from "../cluster/values";
import type { BoundaryRow, Plan } from "./plan";

/** One message, since Pulumi does not list diagnostics in the order of the roll. */
export function describePlan({ via, operation, work, stateBoundary, digest, safeguards }: Plan): string {
  const due = work.filter((item) => item.due);
  const rows = work.map((item) => [
    item.due ? `${due.indexOf(item) + 1}.` : "-",
    item.node,
    item.wholeCluster ? "" : item.role,
    item.summary,
  ]);
  if (due.length === 0) return [via, `${operation.name}: nothing to do`, ...columns(rows)].join("\n");

  const images = [...groupBy(due, ({ target }) => target?.image).keys()];
  return [
    via,
    `${operation.name}, one at a time:`,
    ...columns(rows),
    ...(images.length > 0
      ? ["images:", ...images.map((image) => `  ${image.replace(/([0-9a-f]{12})[0-9a-f]{52}/, "$1...")}`)]
      : []),
    "node-local state:",
    ...columns(stateBoundary.map(boundaryCells)),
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

function columns(rows: string[][]): string[] {
  const widths = rows[0]?.map((_, column) => Math.max(...rows.map((row) => row[column]?.length ?? 0))) ?? [];
  return rows.map((row) => `  ${row.map((cell, column) => cell.padEnd(widths[column] ?? 0)).join("  ")}`.trimEnd());
}
