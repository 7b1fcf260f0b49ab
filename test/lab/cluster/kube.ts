// The lab's own Kubernetes client. It goes straight to the API server, so its calls are never counted or disturbed.
import type { IncomingMessage } from "node:http";
import { Agent, request } from "node:https";
import { text } from "node:stream/consumers";
import type { V1APIResource, V1APIResourceList, V1ObjectMeta } from "@kubernetes/client-node";
import { inParallel, type Lifetime } from "../lifetime";
import type { Pki } from "./pki";

export interface Manifest {
  apiVersion: string;
  kind: string;
  metadata: { name: string; namespace?: string } & Record<string, unknown>;
  [field: string]: unknown;
}

/** An object as the API server returns it. */
export type Stored<Kind = unknown> = Kind & { metadata: V1ObjectMeta & { name: string; uid: string } };

export interface Reply<Body = unknown> {
  status: number;
  body: Body;
}

export interface CallOptions {
  /** By default a merge patch, or a JSON patch if the body is an array. */
  patch?: "strategic-merge-patch+json" | "apply-patch+yaml";
  /** The field manager. The referee takes the writes of any other than the lab's as the product's doing. */
  manager?: string;
  life?: Lifetime;
  timeout?: number;
}

export const LAB_MANAGER = "lab";
const APPLIED_FIRST = ["CustomResourceDefinition", "Namespace", "PriorityClass", "ServiceAccount", "StorageClass"];

export const keyOf = ({ metadata }: { metadata: { name: string; namespace?: string } }): string =>
  metadata.namespace ? `${metadata.namespace}/${metadata.name}` : metadata.name;

/** Now, in the whole seconds that Kubernetes keeps. */
export const timestamp = (): string => new Date().toISOString().replace(/\.\d+/, "");

const groupPath = (apiVersion: string) => (apiVersion === "v1" ? "/api/v1" : `/apis/${apiVersion}`);

export class Kube {
  private readonly agent: Agent;
  private readonly resources = new Map<string, V1APIResource>();

  constructor(
    readonly url: string,
    pki: Pki,
    private readonly life: Lifetime,
  ) {
    this.agent = new Agent({
      keepAlive: true,
      maxSockets: 96,
      ca: pki.ca.cert,
      cert: pki.admin.cert,
      key: pki.admin.key,
    });
    life.signal.addEventListener("abort", () => this.agent.destroy());
  }

  open(method: string, path: string, body?: unknown, options: CallOptions = {}): Promise<IncomingMessage> {
    const patch = options.patch ?? (Array.isArray(body) ? "json-patch+json" : "merge-patch+json");
    const payload = body === undefined ? "" : JSON.stringify(body);
    const headers = {
      "content-type": `application/${method === "PATCH" ? patch : "json"}`,
      "content-length": Buffer.byteLength(payload),
      "user-agent": options.manager ?? LAB_MANAGER,
    };
    return new Promise((resolve, reject) => {
      (options.life ?? this.life).signal.throwIfAborted();
      const call = request(
        this.url + path,
        { method, headers, agent: this.agent, timeout: options.timeout ?? 30_000 },
        resolve,
      );
      call.on("timeout", () => call.destroy(new Error(`${method} ${path} timed out`)));
      call.on("error", reject).end(payload);
    });
  }

  /** One attempt. No answer is status 503. */
  async call<Body>(method: string, path: string, body?: unknown, options?: CallOptions): Promise<Reply<Body>> {
    try {
      const response = await this.open(method, path, body, options);
      const content = await text(response);
      const isJson = response.headers["content-type"]?.includes("json");
      return { status: response.statusCode!, body: (isJson ? JSON.parse(content) : content) as Body };
    } catch (error) {
      return { status: 503, body: { message: String(error) } as Body };
    }
  }

  /** Tries until the API server gives an answer. "Not found" and "conflict" are answers; other refusals throw. */
  async insist<Body>(method: string, path: string, body?: unknown, options: CallOptions = {}): Promise<Reply<Body>> {
    for (let attempt = 0; ; attempt++) {
      const reply = await this.call<Body & { message?: string }>(method, path, body, options);
      if (reply.status < 300 || reply.status === 404 || reply.status === 409) return reply;
      const message = reply.body.message ?? JSON.stringify(reply.body);
      // A new namespace gets its service account a moment later.
      const isEarly = /serviceaccount .* not found/.test(message) && attempt < 100;
      if (reply.status < 500 && reply.status !== 429 && !isEarly) throw new Error(`${method} ${path}: ${message}`);
      await (options.life ?? this.life).sleep(Math.min(25 * (attempt + 1), 250));
    }
  }

  /** Creates or updates one object at a known path. */
  put(path: string, manifest: object, life?: Lifetime): Promise<Reply> {
    return this.insist("PATCH", `${path}?force=true&fieldManager=${LAB_MANAGER}`, manifest, {
      patch: "apply-patch+yaml",
      life,
    });
  }

  /** Creates or updates objects, those that others need first. A missing namespace is created. */
  async apply(manifests: Manifest[]): Promise<void> {
    const isFirst = ({ kind }: Manifest) => APPLIED_FIRST.includes(kind);
    await inParallel(manifests.filter(isFirst), (manifest) => this.applyOne(manifest));
    await inParallel(
      manifests.filter((manifest) => !isFirst(manifest)),
      (manifest) => this.applyOne(manifest),
    );
  }

  /** Defines custom resources that accept any fields, and waits until they are served. Kinds map to their plurals. */
  async define(
    apiVersion: string,
    kinds: Record<string, string>,
    { scope = "Namespaced", status = false } = {},
  ): Promise<void> {
    const [group, name] = apiVersion.split("/");
    const schema = { openAPIV3Schema: { type: "object", "x-kubernetes-preserve-unknown-fields": true } };
    const versions = [{ name, served: true, storage: true, schema, subresources: status ? { status: {} } : {} }];
    await inParallel(Object.entries(kinds), async ([kind, plural]) => {
      await this.applyOne({
        apiVersion: "apiextensions.k8s.io/v1",
        kind: "CustomResourceDefinition",
        metadata: { name: `${plural}.${group}` },
        spec: { group, scope, names: { kind, plural }, versions },
      });
      await this.resource(apiVersion, kind);
    });
  }

  private async applyOne(manifest: Manifest): Promise<void> {
    const { apiVersion, kind, metadata } = manifest;
    const { name: plural, namespaced } = await this.resource(apiVersion, kind);
    const namespace = metadata.namespace ?? "default";
    const path = `${groupPath(apiVersion)}${namespaced ? `/namespaces/${namespace}` : ""}/${plural}/${metadata.name}`;
    let reply = await this.put(path, manifest);
    if (reply.status === 404) {
      await this.insist("POST", "/api/v1/namespaces", { metadata: { name: namespace } });
      reply = await this.put(path, manifest);
    }
    if (reply.status >= 300) throw new Error(`${kind} ${metadata.name}: ${JSON.stringify(reply.body)}`);
    // Where status is a subresource the write above dropped it. Elsewhere this finds nothing.
    if (manifest.status) await this.insist("PATCH", `${path}/status`, { status: manifest.status });
  }

  private async resource(apiVersion: string, kind: string): Promise<V1APIResource> {
    const key = `${apiVersion} ${kind}`;
    const discover = async () => {
      if (this.resources.has(key)) return true;
      const { body } = await this.insist<Partial<V1APIResourceList>>("GET", groupPath(apiVersion));
      for (const found of body.resources ?? [])
        if (!found.name.includes("/")) this.resources.set(`${apiVersion} ${found.kind}`, found);
      return this.resources.has(key);
    };
    await this.life.until(`the API server to know ${kind} in ${apiVersion}`, discover, 20_000);
    return this.resources.get(key)!;
  }
}
