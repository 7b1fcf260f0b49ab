import type { z } from "zod";
import { groupBy } from "../util/collections";
import type { KubeObject, labelSelector } from "./kinds";

export type Selector = z.infer<typeof labelSelector>;
type Labels = Record<string, string>;

/** `Gt` and `Lt` are for nodes only. */
export function meets({ key, operator, values }: Selector["matchExpressions"][number], labels: Labels): boolean {
  const value = Object.hasOwn(labels, key) ? labels[key] : undefined;
  if (operator === "Exists") return value !== undefined;
  if (operator === "DoesNotExist") return value === undefined;
  if (operator === "Gt") return Number(value) > Number(values[0]);
  if (operator === "Lt") return Number(value) < Number(values[0]);
  return (value !== undefined && values.includes(value)) === (operator === "In");
}

export function selects({ matchLabels, matchExpressions }: Selector, labels: Labels): boolean {
  return (
    Object.entries(matchLabels).every(([key, value]) => labels[key] === value) &&
    matchExpressions.every((expression) => meets(expression, labels))
  );
}

/** Finds what a selector selects in one namespace, without going through all of it. */
export function labelIndex<Item extends KubeObject>(items: Item[]): (namespace: string, selector: Selector) => Item[] {
  const inNamespace = groupBy(items, ({ metadata }) => metadata.namespace);
  const labelled = groupBy(
    items.flatMap((item) =>
      Object.entries(item.metadata.labels).map(([key, value]) => ({
        label: `${item.metadata.namespace} ${key}=${value}`,
        item,
      })),
    ),
    ({ label }) => label,
  );

  return (namespace, selector) => {
    const choices = [
      ...Object.entries(selector.matchLabels).map(([key, value]) => ({ key, values: [value] })),
      ...selector.matchExpressions.filter(({ operator }) => operator === "In"),
    ];
    const [rarest] = choices
      .map(({ key, values }) => [...new Set(values)].map((value) => labelled.get(`${namespace} ${key}=${value}`) ?? []))
      .sort((a, b) => sizeOf(a) - sizeOf(b));
    const candidates = rarest?.flat().map(({ item }) => item) ?? inNamespace.get(namespace) ?? [];
    return candidates.filter(({ metadata }) => selects(selector, metadata.labels));
  };
}

function sizeOf(lists: unknown[][]): number {
  return lists.reduce((total, { length }) => total + length, 0);
}
