// An API server that can also patch, proxy to a Service and forward a port, and a run to hand to the chores.
import { EventEmitter, once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { createServer, request as httpRequest } from "node:http";
import { connect } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { json } from "node:stream/consumers";
import { KubeConfig } from "@kubernetes/client-node";
import { onTestFinished } from "vitest";
import { WebSocketServer } from "ws";
import { Kube } from "../../../../cluster/kube/client";
import { hasStatus } from "../../../../cluster/util/errors";
import { settings } from "../../../../components/config/schema";
import { until } from "../../../../components/framework/waiting";
import { ClusterView } from "../../../../gates/framework/cluster-view";
import { askGates } from "../../../../gates/framework/verdicts";
import { contextOf, lines } from "../../stand-ins/api";

/** Listens on loopback until the test ends. Gives the port. */
export async function serve(server) {
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => server.close().closeAllConnections());
  return server.address().port;
}

export function scratch() {
  const directory = mkdtempSync(join(tmpdir(), "paceline-test-"));
  onTestFinished(() => rmSync(directory, { recursive: true }));
  return directory;
}

function mergePatch(target, patch) {
  for (const [key, value] of Object.entries(patch)) {
    if (value === null) delete target[key];
    else if (typeof value === "object") mergePatch((target[key] ??= {}), value);
    else target[key] = value;
  }
}

function forward(socket, port) {
  for (const channel of [0, 1]) socket.send(Buffer.of(channel, 0, 0));
  if (!port) return socket.close();
  const stream = connect(port, "127.0.0.1");
  stream.on("data", (data) => socket.send(Buffer.concat([Buffer.of(0), data])));
  stream.on("error", () => undefined).on("close", () => socket.close());
  socket.on("message", (frame) => stream.write(frame.subarray(1))).on("close", () => stream.destroy());
}

/**
 * `services` maps `namespace/name:port` to a URL, and `ports` maps a pod's name to a port on loopback.
 * `events` emits `patching` before a patch is judged, and `patched` after it is applied.
 */
export async function standIn(objects = [], { services = {}, ports = {}, members = [] } = {}) {
  const events = new EventEmitter();
  const refused = new Set();
  const server = createServer(async (request, response) => {
    const send = (status, body) => response.writeHead(status).end(JSON.stringify(body));
    const [, namespace, plural, name, proxied] =
      /^\/(?:api|apis\/\w+)\/v\d(?:\/namespaces\/([^/]+))?\/(\w+)(?:\/([^/?]+))?(?:\/proxy(.*))?/.exec(request.url);
    if (proxied) {
      const backend = services[`${namespace}/${name}`];
      if (!backend) return send(503, { kind: "Status", message: `no endpoints available for service "${name}"` });
      const { method, headers } = request;
      const relay = (answer) => answer.pipe(response.writeHead(answer.statusCode, answer.headers));
      return request.pipe(httpRequest(backend + proxied, { method, headers }, relay));
    }
    const items = objects.filter(({ kind }) => `${kind.toLowerCase()}s` === plural);
    if (!name) return send(200, { metadata: {}, items });
    const object = items.find(({ metadata }) => metadata.name === name && metadata.namespace === namespace);
    if (!object) return send(404, { message: "not found" });
    object.metadata.resourceVersion ??= "1";
    if (request.method === "PATCH") {
      if (refused.has(name)) return send(403, { message: 'User "u" cannot patch resource' });
      const patch = await json(request);
      events.emit("patching", object);
      const { resourceVersion } = object.metadata;
      if ((patch.metadata.resourceVersion ?? resourceVersion) !== resourceVersion)
        return send(409, { message: "stale" });
      mergePatch(object, patch);
      object.metadata.resourceVersion += "1";
      events.emit("patched", object);
    }
    return send(200, object);
  });
  new WebSocketServer({ server, handleProtocols: () => "v4.channel.k8s.io" }).on("connection", (socket, request) =>
    forward(socket, ports[/pods\/([^/]+)/.exec(request.url)[1]]),
  );

  const config = new KubeConfig();
  const address = `http://127.0.0.1:${await serve(server)}`;
  config.loadFromClusterAndUser({ name: "stand-in", server: address, skipTLSVerify: true }, { name: "u" });
  const cluster = { kube: new Kube(config), members };

  async function findings(gate, declared = {}, context = {}) {
    const question = contextOf({ ...context, policy: settings.parse(declared) });
    return (await askGates({ gates: [gate], settings: {} }, new ClusterView(cluster), question))[0]?.findings;
  }

  /** One line for each finding. Undefined when the gate does not apply. */
  async function ask(...question) {
    const found = await findings(...question);
    return found && lines(found);
  }

  function newRun(declared = {}, { history = [], work = [], stack = "paceline/home" } = {}) {
    const lost = new AbortController();
    onTestFinished(() => lost.abort());
    const [warnings, journal] = [[], []];
    const cache = Object.assign(new EventEmitter(), {
      list: (kind) => cluster.kube.list(kind),
      afresh: () => cluster.kube,
    });
    const run = {
      cluster,
      settings: settings.parse(declared),
      record: { stack, cluster: "c1", number: history.length + 1, operation: "upgrade", remaining: [], nodes: [] },
      history,
      work: work.map((node) => ({ node })),
      signal: lost.signal,
      status: () => undefined,
      warn: (text) => warnings.push(text),
      async retry(call) {
        for (;;) {
          try {
            return await call();
          } catch (error) {
            if (!hasStatus(error, 409)) throw error;
          }
        }
      },
      until: (...wait) => until({ ...run, cache }, ...wait),
    };
    function attempt(node, notes = {}) {
      const record = { node, notes: structuredClone(notes), status: "running", unfinished: true, operation: "upgrade" };
      run.record.nodes.push(record);
      return { work: { node }, record, save: async () => void journal.push(structuredClone(record)) };
    }
    return { run, attempt, warnings, journal, die: () => lost.abort(), view: () => new ClusterView(cluster) };
  }

  return { ask, findings, newRun, events, refused };
}
