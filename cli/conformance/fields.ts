// The fields that our schemas read, against those that the API server publishes.
// Most have a default, so one that has been renamed would otherwise be read as empty, or as false.
import { z } from "zod";
import type { Kind } from "../../cluster/kube/kinds";

/** The part of JSON Schema that zod and Kubernetes both write. */
export interface Shape {
  properties?: Record<string, Shape>;
  additionalProperties?: Shape | boolean;
  items?: Shape;
  allOf?: Shape[];
  anyOf?: Shape[];
  $ref?: string;
  "x-kubernetes-preserve-unknown-fields"?: boolean;
  "x-kubernetes-group-version-kind"?: { group: string; version: string; kind: string }[];
}

/** Stands for any index or key. */
const ANY = "*";

/** The path of each field, parents first. */
export function fieldsOf({ schema }: Kind): string[][] {
  const walk = (shape: Shape, path: string[]): string[][] => {
    const inner = shape.items ?? shape.additionalProperties;
    return [
      ...[...(shape.allOf ?? []), ...(shape.anyOf ?? [])].flatMap((part) => walk(part, path)),
      ...Object.entries(shape.properties ?? {}).flatMap(([name, child]) => [
        [...path, name],
        ...walk(child, [...path, name]),
      ]),
      ...(typeof inner === "object" ? walk(inner, [...path, ANY]) : []),
    ];
  };
  return walk(z.toJSONSchema(schema, { io: "input", unrepresentable: "any" }) as Shape, []);
}

export function fieldNames(kind: Kind): Set<string> {
  return new Set(fieldsOf(kind).flat());
}

/** Whether the field is there. Undefined where the schema allows any field, or only its parent is missing. */
export function publishes(shape: Shape, path: string[], named: Record<string, Shape>): boolean | undefined {
  const reference = shape.$ref ?? shape.allOf?.[0]?.$ref;
  const own = reference ? (named[reference.replace(/.*\//, "")] ?? {}) : shape;
  const [name, ...rest] = path;
  if (name === undefined) return true;
  const child = name === ANY ? (own.items ?? own.additionalProperties) : own.properties?.[name];
  if (typeof child === "object") return publishes(child, rest, named);
  const isClosed = own.properties && !own["x-kubernetes-preserve-unknown-fields"];
  return isClosed && rest.length === 0 ? false : undefined;
}
