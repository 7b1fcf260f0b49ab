import type { IncomingMessage } from "node:http";
import { Agent, type RequestOptions } from "node:https";
import { buffer, text } from "node:stream/consumers";
import { createSecureContext, type SecureContext } from "node:tls";
import { isDeepStrictEqual } from "node:util";
import { gunzipSync } from "node:zlib";
import type { KubeConfig } from "@kubernetes/client-node";
import { z } from "zod";
import { AccessDenied, ApiError, describeError, Forbidden, Unreachable } from "../util/errors";
import { openRequest, type Request } from "../util/http";
import { jsonOrUndefined } from "../util/text";

/** Long enough for a busy server, short enough to try again after an endpoint has silently moved. */
const SILENCE_LIMIT_MS = 15_000;

const WARM_UP_MS = 180_000;

export interface Call extends Request {
  contentType?: string;
  silenceLimitMs?: number;
}

const statusBody = z.object({
  message: z.string(),
  details: z.object({ causes: z.array(z.object({ message: z.string().default("") })).default([]) }).nullish(),
});

/** HTTP to the API server, with the kubeconfig's credentials. */
export class Transport {
  private readonly keptAlive = new Agent({ keepAlive: true });
  private tls?: { from: object; context: SecureContext };
  private clockOffset = 0;
  private restartSeenAt = -Infinity;

  /** Asked before every call that is not a read. It refuses by throwing. */
  beforeWrite?: (path: string) => Promise<void>;

  constructor(readonly config: KubeConfig) {}

  /** The time by the cluster's clock, to within a second, whatever this computer's clock says. */
  now(): Date {
    return new Date(Date.now() + this.clockOffset);
  }

  /** Resolves with any response, whatever its status. */
  async open(path: string, call: Call = {}): Promise<IncomingMessage> {
    if ((call.method ?? "GET") !== "GET") await this.beforeWrite?.(path);
    const cluster = this.config.getCurrentCluster();
    const url = `${cluster?.server.replace(/\/$/, "")}${path}`;
    const options: RequestOptions = { method: call.method ?? "GET", signal: call.signal, headers: {} };
    await this.config.applyToHTTPSOptions(options).catch((error: unknown) => {
      throw this.denial(`the kubeconfig's credentials could not be loaded: ${describeError(error)}`);
    });
    options.headers = { ...options.headers, ...call.headers };
    if (url.startsWith("https:") && !cluster?.proxyUrl) {
      Object.assign(options, { agent: this.keptAlive, secureContext: this.secureContextFor(options) });
    }
    options.timeout = call.silenceLimitMs ?? SILENCE_LIMIT_MS;

    const response = await openRequest(url, options, call.body, call.contentType).catch((error: unknown) =>
      Promise.reject(this.explain(error)),
    );
    this.readClock(response.headers.date);
    return response;
  }

  /** Each new connection would otherwise load the key and the certificates again. */
  private secureContextFor({ ca, cert, key }: RequestOptions): SecureContext | undefined {
    if (!ca && !cert) return undefined;
    const from = { ca, cert, key };
    if (!isDeepStrictEqual(this.tls?.from, from)) this.tls = { from, context: createSecureContext(from) };
    return this.tls?.context;
  }

  /** The status and body of any response. */
  async exchange(path: string, call?: Call): Promise<{ status: number; body: string }> {
    // The API server compresses an answer of over 128 KiB, if it is asked to.
    const response = await this.open(path, { ...call, headers: { "accept-encoding": "gzip", ...call?.headers } });
    const isZipped = response.headers["content-encoding"] === "gzip";
    const reading = isZipped ? buffer(response).then((bytes) => gunzipSync(bytes).toString()) : text(response);
    const body = await reading.catch((error: unknown) => Promise.reject(this.explain(error)));
    return { status: response.statusCode ?? 0, body };
  }

  /** The body of a successful response. */
  async send(path: string, call?: Call): Promise<string> {
    const { status, body } = await this.exchange(path, call);
    if (status < 300) return body;
    throw this.errorFor(status, body);
  }

  /** An API server that has just started refuses everyone until it has loaded RBAC, and a login service may be moving. */
  expectRestart(): void {
    this.restartSeenAt = performance.now();
  }

  private denial(message: string, Denial = AccessDenied): Error {
    return performance.now() - this.restartSeenAt < WARM_UP_MS ? new Unreachable(message) : new Denial(message);
  }

  close(): void {
    this.keptAlive.destroy();
  }

  errorFor(status: number, body: string): Error {
    const parsed = statusBody.safeParse(jsonOrUndefined(body)).data;
    const message = describeError(parsed?.message ?? `HTTP ${status}`);
    const causes = parsed?.details?.causes.map((cause) => cause.message) ?? [];
    const context = this.config.currentContext;
    if (status === 401) {
      return this.denial(`Kubernetes rejects the credentials of context "${context}". Renew them if expired.`);
    }
    if (status === 403 && /User ".*" cannot \w+ /.test(message)) {
      return this.denial(`${message}. Grant that verb, or use another context than "${context}".`, Forbidden);
    }
    if (
      status >= 500 ||
      message.includes("not yet ready to handle request") ||
      (status === 429 && causes.length === 0)
    ) {
      return new Unreachable(`the Kubernetes API is failing: ${message}`);
    }
    return new ApiError(status, message, causes);
  }

  private explain(error: unknown): Error {
    const code = error instanceof Error && "code" in error ? String(error.code) : "";
    if (/CERT|UNABLE_TO_VERIFY|UNKNOWN_CA/.test(code)) {
      const context = this.config.currentContext;
      return new AccessDenied(`TLS to the Kubernetes API failed (${code}). Renew the kubeconfig of "${context}".`);
    }
    return new Unreachable(`the Kubernetes API does not answer (${code || describeError(error)})`);
  }

  private readClock(header: string | undefined): void {
    // The header has whole seconds. Move only when it contradicts the estimate, so that time does not jitter.
    const earliest = Date.parse(header ?? "");
    const estimate = this.now().getTime();
    if (estimate < earliest || estimate > earliest + 5_000) this.clockOffset = earliest - Date.now();
  }
}
