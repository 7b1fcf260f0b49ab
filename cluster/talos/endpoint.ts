import { once } from "node:events";
import { isIP, isIPv6 } from "node:net";
import { checkServerIdentity, connect, createSecureContext, type PeerCertificate } from "node:tls";
import { Client, credentials, Metadata, type ServiceError } from "@grpc/grpc-js";
import { Unreachable } from "../util/errors";
import type { Address } from "./addresses";
import type { Rpc } from "./api";
import { callFailure, connectionFailure, NO_ANSWER_IN_TIME } from "./failures";
import type { TalosContext } from "./talosconfig";

const CONNECT_TIMEOUT = 5_000;
const MAX_MESSAGE_BYTES = 32 * 1024 * 1024;

export interface CallOptions {
  /** The node to pass the call on to. Without it the endpoint answers for itself. */
  node?: string;
  timeout: number;
  signal?: AbortSignal;
}

/** One connection, closed once it has been given up and its last call has ended. */
interface Connection {
  client: Promise<Client>;
  calls: number;
  /** Whose credentials it was made with. */
  context: TalosContext;
}

/** One endpoint of a talosconfig. A connection that fails is replaced at the next call, so there is no back-off. */
export class Endpoint {
  private connection?: Connection;
  private readonly closed = new AbortController();

  constructor(
    readonly address: Address,
    private readonly context: TalosContext,
  ) {}

  get isConnected(): boolean {
    return this.connection !== undefined;
  }

  async *call<Reply>(rpc: Rpc<Reply>, request: object, options: CallOptions): AsyncGenerator<Reply> {
    const deadline = Date.now() + options.timeout;
    const connection = this.currentConnection();
    connection.calls++;
    try {
      const client = await connection.client.catch((error: unknown) => {
        this.giveUp(connection);
        throw error;
      });
      for await (const bytes of this.exchange(client, rpc, request, deadline, options)) yield rpc.decode(bytes);
    } catch (error) {
      if (error instanceof Unreachable) this.giveUp(connection);
      throw error;
    } finally {
      connection.calls--;
      this.closeIfUnused(connection);
    }
  }

  close(): void {
    this.closed.abort();
    this.disconnect();
  }

  /** gRPC reconnects by itself with the certificate that it began with, so a new one takes a new connection. */
  private currentConnection(): Connection {
    const context = this.context.latest?.() ?? this.context;
    if (this.connection?.context !== context) this.disconnect();
    return (this.connection ??= { client: this.connect(context), calls: 0, context });
  }

  private disconnect(): void {
    if (!this.connection) return;
    const { connection } = this;
    this.giveUp(connection);
    this.closeIfUnused(connection);
  }

  private async *exchange(
    client: Client,
    rpc: Rpc<unknown>,
    request: object,
    deadline: number,
    { node, signal }: CallOptions,
  ): AsyncGenerator<Buffer> {
    if (signal?.aborted) throw new Unreachable(NO_ANSWER_IN_TIME);
    const metadata = new Metadata();
    if (node) metadata.set("node", node);
    const stream = client.makeServerStreamRequest(rpc.path, rpc.encode, (bytes) => bytes, request, metadata, {
      deadline,
    });
    const cancel = (): void => stream.cancel();
    signal?.addEventListener("abort", cancel);

    // An error would make the stream's iterator drop replies that are still buffered: an installer's last words.
    let failure: ServiceError | undefined;
    stream.on("error", (error: ServiceError) => (failure = error));
    let isOver = false;
    stream.on("status", () => (isOver = true));
    let wake = (): void => {};
    for (const event of ["readable", "status"]) stream.on(event, () => wake());
    try {
      for (;;) {
        const bytes = stream.read() as Buffer | null;
        if (bytes) yield bytes;
        else if (isOver) break;
        else await new Promise<void>((resolve) => (wake = resolve));
      }
    } finally {
      signal?.removeEventListener("abort", cancel);
      if (!isOver) cancel();
    }
    if (failure) throw callFailure(failure, this.context.origin);
  }

  private async connect({ ca, cert, key, origin }: TalosContext): Promise<Client> {
    const { host, port } = this.address;
    const secureContext = createSecureContext({ ca, cert, key });

    // gRPC cannot abandon a handshake that hangs, and reports a failed one only as text. This one can do both.
    const socket = connect({ host, port, secureContext, ALPNProtocols: ["h2"] });
    const tooLate = setTimeout(() => socket.destroy(new Error(NO_ANSWER_IN_TIME)), CONNECT_TIMEOUT);
    try {
      await once(socket, "secureConnect", { signal: this.closed.signal });
    } catch (error) {
      throw connectionFailure(error as NodeJS.ErrnoException, origin);
    } finally {
      clearTimeout(tooLate);
      socket.destroy();
    }

    const verify = { checkServerIdentity: (_: string, peer: PeerCertificate) => checkServerIdentity(host, peer) };
    return new Client(
      `dns:${isIPv6(host) ? `[${host}]` : host}:${port}`,
      credentials.createFromSecureContext(secureContext, verify),
      {
        // TLS does not allow an IP address as the server's name. `verify` still checks the real one.
        ...(isIP(host) ? { "grpc.ssl_target_name_override": "talos" } : {}),
        "grpc.enable_retries": 0,
        "grpc.enable_channelz": 0,
        "grpc.enable_http_proxy": 0,
        "grpc.use_local_subchannel_pool": 1,
        "grpc.service_config_disable_resolution": 1,
        "grpc.max_receive_message_length": MAX_MESSAGE_BYTES,
      },
    );
  }

  private giveUp(connection: Connection): void {
    if (this.connection === connection) this.connection = undefined;
  }

  private closeIfUnused(connection: Connection): void {
    if (connection === this.connection || connection.calls > 0) return;
    connection.client.then(
      (client) => client.close(),
      () => {},
    );
  }
}
