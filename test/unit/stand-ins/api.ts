// Just enough of an API server, on loopback, for a gate to read through the real client.
import { once } from "node:events";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import { KubeConfig } from "@kubernetes/client-node";
import { onTestFinished } from "vitest";
import { WebSocketServer } from "ws";
import { Kube } from "../../../cluster/kube/client";
import { ClusterView } from "../../../gates/framework/cluster-view";
import { policy } from "./policy";

export const NOW = new Date("2026-03-01T12:00:00Z");

export const ago = (seconds, from = NOW) => new Date(from.getTime() - seconds * 1000).toISOString();

export function node(name, { ready = true, cordoned = false, labels = {} } = {}) {
  const status = { conditions: [{ type: "Ready", status: ready ? "True" : "Unknown" }] };
  return { apiVersion: "v1", kind: "Node", metadata: { name, labels }, spec: { unschedulable: cordoned }, status };
}

export function pod(namespace, name, nodeName, details = {}) {
  const { labels = {}, ready = true, since = ago(9_000), metadata = {}, spec = {} } = details;
  return {
    apiVersion: "v1",
    kind: "Pod",
    metadata: { namespace, name, labels, ...metadata },
    spec: { nodeName, ...spec },
    status: {
      phase: "Running",
      conditions: [{ type: "Ready", status: ready ? "True" : "False", lastTransitionTime: since }],
    },
  };
}

export function contextOf({ subjects = ["w-1"], parked = [], ...rest } = {}) {
  return {
    operation: "upgrade",
    phase: "pre",
    survey: false,
    excused: [],
    policy: policy.parse({ parked }),
    now: NOW,
    subjects: subjects.map((subject) => ({ role: "worker", ...(subject.name ? subject : { name: subject }) })),
    ...rest,
  };
}

const pluralOf = (kind) => `${kind.toLowerCase()}s`;

function matches(object, url, namespace) {
  const name = url.searchParams.get("fieldSelector")?.replace("metadata.name=", "");
  const terms = url.searchParams.get("labelSelector")?.matchAll(/([^,= ]+)(?:=([^,]*)| in \((.*?)\))/g) ?? [];
  const { labels = {}, ...metadata } = object.metadata;
  const hasLabels = [...terms].every(([, key, one, set]) => (one ?? set).split(",").includes(labels[key]));
  return hasLabels && (!name || metadata.name === name) && (!namespace || metadata.namespace === namespace);
}

/**
 * Serves `objects`, which the test may change between looks. An entry with no metadata only declares its kind.
 * `exec` answers for every pod. Of selectors it knows only `=` and `in`.
 */
export async function standIn(objects, { exec = undefined, cluster = {}, forbidden = [] } = {}) {
  const requests = [];
  const commands = [];
  const server = createServer(async (request, response) => {
    const url = new URL(request.url, "http://127.0.0.1");
    requests.push(url);
    const send = (status, body) => response.writeHead(status).end(JSON.stringify(body));
    if (url.pathname.endsWith("/selfsubjectaccessreviews")) {
      const { resource, subresource } = (await json(request)).spec.resourceAttributes;
      const isRefused =
        resource === "*" ? forbidden.length > 0 : forbidden.includes([resource, subresource].filter(Boolean).join("/"));
      return send(201, { status: { allowed: !isRefused } });
    }
    const path = /^\/(?:api\/(v1)|apis\/([^/]+\/[^/]+))(?:\/namespaces\/([^/]+))?(?:\/([^/]+))?$/.exec(url.pathname);
    const [, core, group, namespace, plural] = path;
    if (forbidden.includes(plural)) return send(403, { message: `User "u" cannot list resource "${plural}"` });
    const served = objects.filter((o) => o.apiVersion === (core ?? group) && (!plural || pluralOf(o.kind) === plural));
    if (served.length === 0 && !(core && plural)) return send(404, { message: "not found" });
    const items = served.filter((object) => object.metadata && matches(object, url, namespace));
    if (plural) return send(200, { metadata: {}, items: items.map((item) => ({ ...item, kind: undefined })) });
    const resources = served.flatMap(({ kind }) =>
      ["/status", ""].map((sub) => ({ kind, name: pluralOf(kind) + sub, namespaced: kind !== "Node" })),
    );
    return send(200, { resources });
  });
  new WebSocketServer({ server, handleProtocols: () => "v4.channel.k8s.io" }).on(
    "connection",
    async (socket, request) => {
      const command = new URL(request.url, "http://127.0.0.1").searchParams.getAll("command");
      commands.push(command.join(" "));
      const { exitCode = 0, stdout = "", stderr = "" } = await exec(command);
      const failure = { status: "Failure", details: { causes: [{ reason: "ExitCode", message: String(exitCode) }] } };
      const status = JSON.stringify(exitCode === 0 ? { status: "Success" } : failure);
      [stdout, stderr, status].forEach((text, index) =>
        socket.send(Buffer.from(String.fromCharCode(index + 1) + text)),
      );
      socket.close();
    },
  );
  await once(server.listen(0, "127.0.0.1"), "listening");

  const config = new KubeConfig();
  const address = `http://127.0.0.1:${server.address().port}`;
  config.loadFromClusterAndUser({ name: "stand-in", server: address, skipTLSVerify: true }, { name: "u" });
  const kube = new Kube(config);
  onTestFinished(() => {
    server.closeAllConnections();
    server.close();
  });

  const reader = { kube, members: [], machines: { kind: "talos" }, ...cluster };
  /** The findings of one look. Undefined when the gate does not apply. */
  async function ask(gate, context = {}, settings = {}) {
    const [question, options] = [contextOf(context), gate.options?.parse(settings)];
    const facts = await gate.read(new ClusterView(reader), question, options);
    return facts === undefined ? undefined : gate.judge(facts, question, options);
  }
  return { ask, requests, commands };
}

/** One line for each finding, such as `block w-1: what was found`. */
export const lines = (findings) => findings.map((f) => `${f.verdict}${f.node ? ` ${f.node}` : ""}: ${f.found}`);
