import type { KubeConfig } from "@kubernetes/client-node";
import { z } from "zod";
import { hasStatus } from "../util/errors";
import { fieldPath } from "../util/files";
import { safeParse } from "../util/parsing";
import type { Kind, KubeObject } from "./kinds";
import { Transport } from "./transport";

const PAGE_SIZE = 500;

const page = z.object({
  metadata: z.object({ resourceVersion: z.string().default(""), continue: z.string().optional() }),
  items: z.array(z.unknown()).nullable(),
});

/** Names one object. An object's own metadata will do. */
export interface Ref {
  name: string;
  namespace?: string;
}

export type KubeReader = Pick<Kube, "context" | "transport" | "now" | "list" | "get" | "read">;

/** Typed calls to the Kubernetes API. Each is one attempt: it throws Unreachable, AccessDenied or ApiError. */
export class Kube {
  readonly context: string;
  readonly transport: Transport;

  constructor(config: KubeConfig) {
    this.context = config.currentContext;
    this.transport = new Transport(config);
  }

  now(): Date {
    return this.transport.now();
  }

  /** Any path that answers with JSON. */
  async read<Result>(path: string, schema: z.ZodType<Result>): Promise<Result> {
    return parse(schema, JSON.parse(await this.transport.send(path)), path);
  }

  /** Undefined when the cluster does not serve this kind, which is not the same as having none. */
  async list<Item extends KubeObject>(kind: Kind<Item>): Promise<Item[] | undefined> {
    return (await this.listWithVersion(kind))?.items;
  }

  async listWithVersion<Item extends KubeObject>(
    kind: Kind<Item>,
  ): Promise<{ items: Item[]; resourceVersion: string } | undefined> {
    const items: Item[] = [];
    for (let next = ""; ;) {
      const path = listPath(kind, { limit: String(PAGE_SIZE), continue: next });
      const reply = await (next ? this.read(path, page) : unlessMissing(this.read(path, page)));
      if (!reply) return undefined;
      for (const item of reply.items ?? []) items.push(parse(kind.schema, item, kind.plural));
      if (!reply.metadata.continue) return { items, resourceVersion: reply.metadata.resourceVersion };
      next = reply.metadata.continue;
    }
  }

  get<Item extends KubeObject>(kind: Kind<Item>, ref: Ref): Promise<Item | undefined> {
    return unlessMissing(this.read(objectPath(kind, ref), kind.schema));
  }

  /** `apiVersion` and `kind` may be left out of the body for built-in kinds. */
  async create<Item extends KubeObject>(kind: Kind<Item>, body: { metadata: Ref } & Body): Promise<Item> {
    const path = collectionPath(kind, body.metadata.namespace);
    return parse(kind.schema, JSON.parse(await this.transport.send(path, { method: "POST", body })), kind.plural);
  }

  /** A JSON merge patch. With `metadata.resourceVersion` in it, it fails with 409 if the object has changed. */
  async patch<Item extends KubeObject>(kind: Kind<Item>, ref: Ref, body: Body): Promise<Item> {
    const call = { method: "PATCH", body, contentType: "application/merge-patch+json" } as const;
    return parse(kind.schema, JSON.parse(await this.transport.send(objectPath(kind, ref), call)), kind.plural);
  }

  /** Succeeds when the object is already gone. */
  async delete(kind: Kind, ref: Ref, options?: Body): Promise<void> {
    await unlessMissing(this.transport.send(objectPath(kind, ref), { method: "DELETE", body: options }));
  }

  close(): void {
    this.transport.close();
  }
}

type Body = Record<string, unknown>;

export function parse<Result>(schema: z.ZodType<Result>, value: unknown, what: string): Result {
  const result = safeParse(schema, value);
  if (result.success) return result.data;
  const faults = result.error.issues.map((issue) => `${fieldPath(issue.path)}: ${issue.message}`);
  throw new Error(`the Kubernetes API sent ${what} in an unexpected form (${faults.join("; ")})`);
}

export async function unlessMissing<Result>(call: Promise<Result>): Promise<Result | undefined> {
  try {
    return await call;
  } catch (error) {
    if (hasStatus(error, 404)) return undefined;
    throw error;
  }
}

export function collectionPath(kind: Kind, namespace = kind.namespace): string {
  const group = kind.apiVersion.split("/").map(encodeURIComponent);
  const scope = namespace ? `/namespaces/${encodeURIComponent(namespace)}` : "";
  return `/${group.length > 1 ? "apis" : "api"}/${group.join("/")}${scope}/${encodeURIComponent(kind.plural)}`;
}

export function objectPath(kind: Kind, ref: Ref): string {
  return `${collectionPath(kind, ref.namespace)}/${encodeURIComponent(ref.name)}`;
}

export function listPath(kind: Kind, parameters: Record<string, string>): string {
  const { labelSelector = "", fieldSelector = "" } = kind;
  const query = Object.entries({ labelSelector, fieldSelector, ...parameters }).filter(([, value]) => value !== "");
  return `${collectionPath(kind)}?${new URLSearchParams(query).toString()}`;
}
