// The API endpoint that clients are given. It stands for a VIP or load balancer, sees every call, and can misbehave.
import { EventEmitter } from "node:events";
import type { IncomingMessage, ServerResponse } from "node:http";
import { Agent, createServer, request } from "node:https";
import { createServer as createListener, type Server } from "node:net";
import type { Duplex, Readable } from "node:stream";
import type { Certificate, TLSSocket } from "node:tls";
import type { z } from "zod";
import type { CallListener } from "../context";
import type { Lifetime } from "../lifetime";
import { listen, reservePort } from "../ports";
import { apiFault } from "../scenario";
import type { Pki } from "./pki";

const ADDRESS = "127.0.2.1";
/** Posted, but stored nowhere. */
const QUESTIONS = /reviews(\?|$)|\/(exec|portforward|attach)(\?|$)|[?&]dryRun=All/;

export interface ApiCall {
  method: string;
  /** With its query. */
  path: string;
  isChange: boolean;
  /** Set once the API server has answered. */
  status?: number;
  /** Of the answer's body so far, as sent. That of a watch grows for as long as it is open. */
  bytes: number;
}

type Fault = z.output<typeof apiFault>;

/** Emits `call` before a call is passed on, and `answer` when the API server has answered it. */
export class Front extends EventEmitter<{ call: [ApiCall]; answer: [ApiCall] }> {
  readonly calls: ApiCall[] = [];
  private readonly server: Server;
  private readonly sockets = new Set<Duplex>();
  private readonly agents: { vouching: Agent; plain: Agent };
  private readonly subjects = new WeakMap<TLSSocket, Certificate>();
  private readonly absences = new Set<unknown>();
  private faults: Fault[] = [];
  private port = 0;

  constructor(
    private readonly upstream: string,
    pki: Pki,
    private readonly life: Lifetime,
    private readonly atCall: CallListener,
  ) {
    super();
    const ca = pki.ca.cert;
    this.agents = {
      vouching: new Agent({ keepAlive: true, ca, cert: pki.front.cert, key: pki.front.key }),
      plain: new Agent({ keepAlive: true, ca }),
    };
    const tls = { ca, cert: pki.server.cert, key: pki.server.key, requestCert: true, rejectUnauthorized: false };
    const https = createServer({ ...tls, keepAliveTimeout: 0 }, (call, response) => void this.serve(call, response));
    https.on("upgrade", (call, socket, head) => this.tunnel(call, socket, head));
    // Not the HTTPS server itself, whose `close` can throw on a connection that was cut in mid-request.
    this.server = createListener({ noDelay: true }, (socket) => {
      this.sockets.add(socket);
      socket.on("close", () => this.sockets.delete(socket));
      https.emit("connection", socket);
    });
    life.signal.addEventListener("abort", () => {
      this.setAbsent("stopped", true);
      for (const agent of Object.values(this.agents)) agent.destroy();
    });
  }

  get url(): string {
    return `https://${ADDRESS}:${this.port}`;
  }

  async start(): Promise<void> {
    this.port = await listen(this.server, ADDRESS, await reservePort(ADDRESS));
  }

  /** Cuts every connection and refuses new ones, for a time or until `restore`. */
  vanish(milliseconds?: number): void {
    const cause = Symbol();
    this.setAbsent(cause, true);
    if (milliseconds !== undefined) this.life.after(milliseconds, () => this.setAbsent(cause, false));
  }

  /** Makes the next calls that match go wrong. */
  fault(fault: z.input<typeof apiFault>): void {
    this.faults.push(apiFault.parse(fault));
  }

  /** Undoes `vanish` and `fault`. */
  restore(): void {
    this.faults = [];
    for (const cause of this.absences) if (typeof cause === "symbol") this.setAbsent(cause, false);
  }

  /** The endpoint answers only while no cause keeps it away. */
  setAbsent(cause: string | symbol, isAbsent: boolean): void {
    const wasAway = this.absences.size > 0;
    if (isAbsent) this.absences.add(cause);
    else this.absences.delete(cause);
    if (wasAway && this.absences.size === 0) this.server.listen(this.port, ADDRESS);
    if (wasAway || !isAbsent) return;
    this.server.close();
    for (const socket of this.sockets) socket.destroy();
  }

  private async serve(incoming: IncomingMessage, response: ServerResponse): Promise<void> {
    const line = `${incoming.method} ${incoming.url}`;
    await this.atCall(line, "before");
    if (incoming.destroyed) return;
    const call = this.note(incoming);
    const fault = this.takeFault(call);
    if (fault?.kind === "vanish") this.vanish(fault.for);
    if (fault?.kind === "drop" || this.absences.size > 0) return void response.destroy();
    if (fault?.kind === "hang") return;
    if (fault && fault.kind !== "lose-reply") return refuse(response, fault.kind);

    const forwarded = this.forward(incoming).on("error", () => response.destroy());
    forwarded.on("response", async (answer) => {
      call.status = answer.statusCode;
      this.emit("answer", call);
      answer.on("error", () => response.destroy());
      await this.atCall(line, "after");
      if (fault || response.destroyed) return void [answer, response].forEach((stream) => stream.destroy());
      response.writeHead(answer.statusCode!, answer.headers).flushHeaders();
      counted(answer, call).pipe(response);
      response.on("close", () => answer.destroy());
    });
    incoming.on("error", () => forwarded.destroy()).pipe(forwarded);
  }

  private tunnel(incoming: IncomingMessage, client: Duplex, head: Buffer): void {
    client.on("error", () => client.destroy());
    const call = this.note(incoming);
    if (this.takeFault(call)) return void client.destroy();
    const relayHead = ({ statusCode, statusMessage, headers }: IncomingMessage) => {
      const lines = Object.entries(headers).filter(([name]) => name !== "transfer-encoding");
      client.write(
        `HTTP/1.1 ${statusCode} ${statusMessage}\r\n${lines.map(([k, v]) => `${k}: ${v}\r\n`).join("")}\r\n`,
      );
    };
    const forwarded = this.forward(incoming).on("error", () => client.destroy());
    forwarded.on("response", (refusal) => {
      relayHead(refusal);
      counted(refusal, call).pipe(client);
    });
    forwarded.on("upgrade", (answer, server, early) => {
      relayHead(answer);
      client.write(early);
      call.bytes += early.length;
      server.write(head);
      server.on("error", () => client.destroy());
      client.on("close", () => server.destroy());
      counted(client.pipe(server), call).pipe(client);
    });
    forwarded.end();
  }

  /** TLS ends here, so the front vouches for a client's certificate. A token passes through as it is. */
  private forward(incoming: IncomingMessage) {
    const socket = incoming.socket as TLSSocket;
    // Decoding the certificate again would cost more than passing the call on.
    if (socket.authorized && !this.subjects.has(socket)) this.subjects.set(socket, socket.getPeerCertificate().subject);
    const subject = this.subjects.get(socket);
    const headers = Object.fromEntries(
      Object.entries(incoming.headers).filter(([name]) => !name.startsWith("x-remote-")),
    );
    if (subject) Object.assign(headers, { "x-remote-user": subject.CN, "x-remote-group": subject.O ?? [] });
    const agent = subject ? this.agents.vouching : this.agents.plain;
    return request(this.upstream, { method: incoming.method, path: incoming.url, headers, agent });
  }

  private note({ method = "GET", url: path = "/" }: IncomingMessage): ApiCall {
    const isChange = !["GET", "HEAD", "OPTIONS"].includes(method) && !QUESTIONS.test(path);
    const call = { method, path, isChange, bytes: 0 };
    this.calls.push(call);
    this.emit("call", call);
    return call;
  }

  private takeFault({ method, path }: ApiCall): Fault | undefined {
    // A fault that is aimed at an eviction waits for a real one, unless it asks for a dry run.
    const isRehearsal = (match: string) => path.includes("/eviction?dryRun") && /^(?!.*dryRun).*eviction/.test(match);
    const fault = this.faults.find(
      ({ match, times }) => times > 0 && new RegExp(match).test(`${method} ${path}`) && !isRehearsal(match),
    );
    if (!fault || fault.skip-- > 0) return undefined;
    fault.times--;
    return fault;
  }
}

function counted(answer: Readable, call: ApiCall): Readable {
  return answer.on("data", (chunk: Buffer) => (call.bytes += chunk.length));
}

function refuse(response: ServerResponse, kind: string): void {
  const status = { kind: "Status", apiVersion: "v1", metadata: {}, status: "Failure" };
  // An expired watch is a successful response whose only event is the error.
  const expired = {
    type: "ERROR",
    object: { ...status, code: 410, reason: "Expired", message: "too old resource version" },
  };
  const failure = { ...status, code: Number(kind), message: "the server cannot handle the request now" };
  const headers = { "content-type": "application/json", ...(kind === "429" && { "retry-after": "1" }) };
  response.writeHead(kind === "gone" ? 200 : failure.code, headers);
  response.end(`${JSON.stringify(kind === "gone" ? expired : failure)}\n`);
}
