// The kubelet's HTTPS port, through which the API server reaches a pod's logs, commands and ports.
import type { IncomingMessage } from "node:http";
import { createServer } from "node:https";
import { connect } from "node:net";
import { type WebSocket, WebSocketServer } from "ws";
import type { LabContext, Pod } from "../context";
import type { Lifetime } from "../lifetime";
import { listen } from "../ports";

const [STDIN, STDOUT, STDERR, STATUS, CLOSE] = [0, 1, 2, 3, 255];
const NORMAL_CLOSURE = 1000;
const PROTOCOLS = ["v5.channel.k8s.io", "v4.channel.k8s.io"];

const send = (socket: WebSocket, channel: number, data: string | Buffer) =>
  socket.send(Buffer.concat([Buffer.of(channel), Buffer.from(data)]));

/** Serves until `life` ends. Gives the port. */
export async function serveKubelet(lab: LabContext, address: string, life: Lifetime): Promise<number> {
  const parse = (request: IncomingMessage) => {
    const { pathname, searchParams: query } = new URL(request.url!, "https://kubelet");
    const [, action, namespace, name] = pathname.split("/");
    return { action, query, sandbox: lab.containers.find(`${namespace}/${name}`) };
  };
  const server = createServer({ cert: lab.pki.server.cert, key: lab.pki.server.key }, (request, response) => {
    const { action, query, sandbox } = parse(request);
    if (action !== "containerLogs" || !sandbox) return void response.writeHead(404).end("not found");
    const lines = sandbox.logs.split(/(?<=\n)/);
    response.end(lines.slice(Math.max(0, lines.length - Number(query.get("tailLines") ?? Infinity))).join(""));
  });
  const sockets = new WebSocketServer({
    noServer: true,
    handleProtocols: (offered) => PROTOCOLS.find((protocol) => offered.has(protocol)) ?? false,
  });
  server.on("upgrade", (request, raw, head) => {
    const { action, query, sandbox } = parse(request);
    raw.on("error", () => raw.destroy());
    if (sandbox?.stage !== "running") return void raw.end("HTTP/1.1 404 Not Found\r\n\r\ncontainer not found");
    sockets.handleUpgrade(request, raw, head, (socket) => {
      socket.on("error", () => socket.terminate());
      void life.background(() => (action === "exec" ? exec : forward)(lab, sandbox.pod, query, socket));
    });
  });
  const port = await listen(server, address);
  const close = () => {
    server.close().closeAllConnections();
    for (const socket of sockets.clients) socket.terminate();
  };
  if (life.ended) close();
  else life.signal.addEventListener("abort", close);
  return port;
}

async function exec(lab: LabContext, pod: Pod, query: URLSearchParams, socket: WebSocket): Promise<void> {
  const command = query.getAll("command");
  const input = new Promise<string>((resolve) => {
    const chunks: Buffer[] = [];
    const finish = () => resolve(Buffer.concat(chunks).toString());
    if (query.get("input") !== "1") finish();
    socket.on("close", finish).on("message", (frame: Buffer) => {
      if (frame[0] === STDIN) chunks.push(frame.subarray(1));
      if (frame[0] === CLOSE) finish();
    });
  });
  const result = await lab.containers.serverOf(pod, "exec")?.exec!(pod, command, input);
  const { exitCode, stdout, stderr } = result ?? {
    exitCode: 127,
    stderr: `${command[0]}: executable file not found\n`,
  };
  if (stdout) send(socket, STDOUT, stdout);
  if (stderr) send(socket, STDERR, stderr);
  const failure = {
    status: "Failure",
    reason: "NonZeroExitCode",
    message: `command terminated with non-zero exit code: exit code ${exitCode}`,
    details: { causes: [{ reason: "ExitCode", message: `${exitCode}` }] },
  };
  send(socket, STATUS, JSON.stringify({ metadata: {}, ...(exitCode === 0 ? { status: "Success" } : failure) }));
  socket.close(NORMAL_CLOSURE);
}

/** One port for each connection. Channel 0 carries the data and channel 1 any error; each opens with the port's number. */
function forward(lab: LabContext, pod: Pod, query: URLSearchParams, socket: WebSocket): void {
  const port = Number(query.get("port"));
  for (const channel of [0, 1]) send(socket, channel, Buffer.of(port % 256, port >> 8));
  const refuse = () => {
    send(socket, 1, `error forwarding port ${port} to pod ${pod.metadata.name}: connection refused`);
    socket.close(NORMAL_CLOSURE);
  };
  const target = lab.containers.serverOf(pod, "port")?.port!(pod, port);
  if (!target) return refuse();
  const stream = connect(target);
  stream
    .on("data", (data) => send(socket, 0, data))
    .on("error", refuse)
    .on("end", () => socket.close(NORMAL_CLOSURE));
  socket.on("message", (frame: Buffer) => frame[0] === 0 && stream.write(frame.subarray(1)));
  socket.on("close", () => stream.destroy());
}
