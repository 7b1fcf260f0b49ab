// The Pulumi engine, as seen from the dynamic provider's process.
import { once } from "node:events";
import { createRequire } from "node:module";
import { connect } from "node:net";
import { Client, credentials } from "@grpc/grpc-js";
import { LogRequest, LogSeverity } from "@pulumi/pulumi/proto/engine_pb";
import type { Supervisor } from "../active-run";

const HEARTBEAT_MS = 1_000;

export class Engine implements Supervisor {
  /** The step in flight, on whose row messages appear. */
  urn = "";
  isGone = false;

  private readonly stopped = new AbortController();
  readonly signal: AbortSignal = this.stopped.signal;
  private readonly client: Client;
  private lastStatus = "";
  private sent: Promise<unknown> = Promise.resolve();

  /** The provider's last argument is the engine's address. */
  constructor(private readonly address = process.argv.at(-1) ?? "") {
    this.client = new Client(address, credentials.createInsecure(), { "grpc.enable_http_proxy": 0 });
    const cancel = (): void => this.stopped.abort(new Error("cancelled by the operator"));
    onCancelCall(cancel);
    process.once("SIGINT", cancel).once("SIGTERM", cancel);
    // A killed engine leaves its provider running, and takes the far end of these pipes with it.
    for (const pipe of [process.stdout, process.stderr]) pipe.on("error", () => undefined);
    setInterval(() => void this.confirmAlive().catch(() => undefined), HEARTBEAT_MS).unref();
  }

  async confirmAlive(): Promise<void> {
    const { hostname, port } = new URL(`tcp://${this.address}`);
    const socket = connect(Number(port), hostname);
    try {
      await once(socket, "connect");
    } catch {
      this.isGone = true;
      this.stopped.abort(new Error("the Pulumi engine has died"));
      this.signal.throwIfAborted();
    } finally {
      socket.destroy();
    }
  }

  status(text: string): void {
    if (text !== this.lastStatus) this.log(LogSeverity.INFO, text, true);
    this.lastStatus = text;
  }

  warn(text: string): void {
    this.log(LogSeverity.WARNING, text, false);
  }

  async flush(): Promise<void> {
    await this.sent;
  }

  /** The SDK's own log functions would put a provider's messages on the stack's row. */
  private log(severity: LogSeverity, message: string, ephemeral: boolean): void {
    const request = new LogRequest().setSeverity(severity).setMessage(message).setUrn(this.urn).setEphemeral(ephemeral);
    const serialize = (): Buffer => Buffer.from(request.serializeBinary());
    const deliver = (done: () => void): void =>
      void this.client.makeUnaryRequest(
        "/pulumirpc.Engine/Log",
        serialize,
        () => undefined,
        request,
        { deadline: Date.now() + 2_000 },
        done,
      );
    this.sent = this.sent.then(() => new Promise<void>((done) => deliver(() => done())));
  }
}

/**
 * On Ctrl-C the engine calls the provider's Cancel, which the SDK answers without telling us. Once a provider is
 * configured that is the only call whose request is protobuf's Empty, so decoding one gives it away.
 */
function onCancelCall(listener: () => void): void {
  const requireAsHost = createRequire(process.argv[1] ?? __filename);
  const { Empty } = requireAsHost("google-protobuf/google/protobuf/empty_pb") as {
    Empty: { deserializeBinary: (bytes: Uint8Array) => unknown };
  };
  const decode = Empty.deserializeBinary;
  Empty.deserializeBinary = (bytes) => {
    listener();
    return decode(bytes);
  };
}
