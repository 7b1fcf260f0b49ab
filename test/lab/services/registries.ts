// Every image factory and registry, behind a proxy on loopback. Nothing is passed on to a real host.
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { createServer as createProxy, type IncomingMessage } from "node:http";
import { createServer } from "node:https";
import { join } from "node:path";
import type { Duplex } from "node:stream";
import { createSecureContext } from "node:tls";
import { stringify } from "yaml";
import type { Pki } from "../cluster/pki";
import { listen } from "../ports";
import type { Registry } from "../talos/registry";

const ADDRESS = "127.0.2.3";
const TOKEN = "anonymous";

type Reply = [status: number, body: unknown, headers?: Record<string, string>];

export interface Registries {
  /** `HOST/path` of each request. */
  readonly requests: string[];
  /** Variables that send a Node.js program here. npm and the Go programs do not read ALL_PROXY. */
  readonly env: Record<string, string>;
  stop(): void;
}

export async function startRegistries(registry: Registry, pki: Pki, directory: string): Promise<Registries> {
  const requests: string[] = [];
  const certificates = new Map<string, ReturnType<Pki["issue"]>>();
  const certificateOf = (host: string) => {
    if (!certificates.has(host)) certificates.set(host, pki.issue(`host-${host}`, "/CN=registry", `DNS:${host}`));
    return certificates.get(host)!;
  };
  const server = createServer(
    { SNICallback: (host, done) => void certificateOf(host).then((own) => done(null, createSecureContext(own)), done) },
    (request, response) => {
      requests.push(`${request.headers.host}${request.url}`);
      const [status, body, headers] = answer(registry, request);
      response.writeHead(status, headers).end(typeof body === "string" ? body : JSON.stringify(body));
    },
  );

  const tunnels = new Set<Duplex>();
  const proxy = createProxy((_, response) => response.writeHead(502).end());
  proxy.on("connect", (_, socket) => {
    tunnels.add(socket.on("error", () => socket.destroy()).on("close", () => tunnels.delete(socket)));
    if (registry.terms.unreachable) return void socket.end("HTTP/1.1 502 Bad Gateway\r\n\r\n");
    socket.write("HTTP/1.1 200 OK\r\n\r\n");
    server.emit("connection", socket);
  });
  const port = await listen(proxy, ADDRESS);

  const usual = process.env.NODE_EXTRA_CA_CERTS ?? "";
  const trusted = join(directory, "trusted.crt");
  writeFileSync(trusted, `${pki.ca.cert}${existsSync(usual) ? readFileSync(usual, "utf8") : ""}`);
  return {
    requests,
    env: { ALL_PROXY: `http://${ADDRESS}:${port}`, NO_PROXY: "localhost,127.0.0.1", NODE_EXTRA_CA_CERTS: trusted },
    stop() {
      proxy.close();
      for (const socket of tunnels) socket.destroy();
    },
  };
}

function answer(registry: Registry, { url = "", headers }: IncomingMessage): Reply {
  if (url === "/versions") return [200, registry.versions()];
  if (url === "/versions?broken=true") return [200, registry.terms.withdrawn];
  const [, version] = /^\/version\/([^/]+)\/extensions\/official$/.exec(url) ?? [];
  if (version) {
    if (!registry.hasVersion(version)) return [404, `version ${version} is not available\n`];
    return [200, registry.extensionsOf(version).map((name) => ({ name: `siderolabs/${name}` }))];
  }
  const [, id] = /^\/schematics\/(\w+)$/.exec(url) ?? [];
  if (id) {
    const officialExtensions = registry.schematic(id)?.map((name) => `siderolabs/${name}`);
    if (!officialExtensions) return [404, "schematic not found\n"];
    const customization = officialExtensions.length > 0 ? { systemExtensions: { officialExtensions } } : {};
    return [200, stringify({ customization })];
  }

  const host = headers.host ?? "";
  if (url.startsWith("/token?")) return registry.terms.private.includes(host) ? [401, {}] : [200, { token: TOKEN }];
  const [, repository, tag] = /^\/v2\/(.+)\/manifests\/([^/]+)$/.exec(url) ?? [];
  if (!repository) return [404, "404 page not found\n"];
  if (headers.authorization !== `Bearer ${TOKEN}`) {
    const challenge = `Bearer realm="https://${host}/token",service="${host}",scope="repository:${repository}:pull"`;
    return [401, { errors: [{ code: "UNAUTHORIZED" }] }, { "www-authenticate": challenge }];
  }
  const exists = tag.startsWith("sha256:") || registry.has(`${host}/${repository}:${tag}`);
  return exists ? [200, { schemaVersion: 2 }] : [404, { errors: [{ code: "MANIFEST_UNKNOWN" }] }];
}
