// Node's HTTP client, connected to the in-memory API server.
import { EventEmitter } from "node:events";
import { PassThrough } from "node:stream";
import { classify, type Reply, type Request, routeOf, serve, watch } from "../cluster/api-server";
import type { Session } from "./product";

const SERVER = "https://kubernetes.invalid";

interface Options {
  method: string;
  timeout: number;
  signal?: AbortSignal;
}

export const kubeconfigModule = {
  loadKubeconfig: () => ({
    currentContext: "memory",
    getCurrentCluster: () => ({ server: SERVER }),
    applyToHTTPSOptions: async () => {},
  }),
  serverHost: () => new URL(SERVER).host,
};

export function httpsModule(current: () => Session) {
  return {
    Agent: class {
      destroy(): void {}
    },
    request: (url: string, options: Options, respond: (response: object) => void) =>
      url.startsWith(SERVER) ? new ClientRequest(current(), url.slice(SERVER.length), options, respond) : noRoute(),
  };
}

/** The image factory is out of reach. */
function noRoute(): never {
  throw Object.assign(new Error("no route"), { code: "ENETUNREACH" });
}

class ClientRequest extends EventEmitter {
  private isOver = false;

  constructor(
    private readonly session: Session,
    private readonly path: string,
    private readonly options: Options,
    private readonly respond: (response: object) => void,
  ) {
    super();
  }

  setHeader(): void {}

  destroy(error: Error): void {
    if (!this.isOver) this.emit("error", error);
    this.isOver = true;
  }

  end(body: string): void {
    const { update, network } = this.session;
    const { world } = network;
    const { method, timeout, signal } = this.options;
    if (signal?.aborted) return this.destroy(new Error("aborted"));
    const request = { method, ...routeOf(this.path), body: body ? JSON.parse(body) : {} };
    const silence = update.after(timeout, () => {
      update.lastLookAt = undefined;
      this.emit("timeout");
    });
    network.carry({ by: update, text: `${method} ${this.path}`, ...classify(request) }, (call, answer) => {
      const reply = world.isApiUp && !call.isDropped ? serve(world, request, call) : undefined;
      const servedAt = world.clock.now;
      answer((isLost) => {
        silence.cancel();
        update.lastLookAt = reply && !isLost ? servedAt : undefined;
        if (!reply || isLost) return this.destroy(Object.assign(new Error("reset"), { code: "ECONNRESET" }));
        if (!this.isOver) this.respond(this.responseTo(request, reply));
      });
    });
  }

  private responseTo(request: Request, { status, body }: Reply): object {
    const { update, network } = this.session;
    const { world } = network;
    const head = { statusCode: status, headers: { date: new Date(world.clock.now).toUTCString() } };
    if (!request.query.has("watch") || status !== 200) {
      return { ...head, destroy() {}, [Symbol.asyncIterator]: () => [body].values() };
    }
    const stream = new PassThrough();
    const lag = 10 * world.delay();
    const stop = watch(world, request, (line) =>
      update.after(lag, () => stream.writable && (line === undefined ? stream.end() : stream.write(line))),
    );
    return Object.assign(stream.on("close", stop), head);
  }
}
