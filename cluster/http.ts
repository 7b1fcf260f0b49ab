// JSON over HTTP to services other than Kubernetes. No error quotes a URL, which may hold credentials.
import { once } from "node:events";
import { type IncomingMessage, request as httpRequest } from "node:http";
import { request as httpsRequest, type RequestOptions } from "node:https";
import { text } from "node:stream/consumers";
import { z } from "zod";
import { AccessDenied, describeError, Unreachable } from "./errors";
import type { KubeReader } from "./kube/client";
import { ApiError, type Call } from "./kube/transport";

const TIME_LIMIT_MS = 10_000;
const QUOTED_CHARACTERS = 300;

export type Request = Pick<Call, "method" | "body" | "signal">;
export type Tls = Pick<RequestOptions, "ca" | "servername" | "rejectUnauthorized">;

export interface Reply {
  status: number;
  body: string;
  /** By the server's clock, and up to a second early. */
  at: Date;
}

/** A URL, or a Service that is reached through the Kubernetes API server. */
export type Endpoint =
  { url: string } | { namespace: string; service: string; port: string; scheme: "http" | "https"; path: string };

/** Follows no redirect. A user and password in the URL are sent as basic authentication. */
export async function callUrl(who: string, url: string, call: Request = {}, tls: Tls = {}): Promise<Reply> {
  const { method = "GET", body, signal = AbortSignal.timeout(TIME_LIMIT_MS) } = call;
  const options = { ...tls, method, signal, agent: false, headers: { "content-type": "application/json" } };
  try {
    const request = (new URL(url).protocol === "https:" ? httpsRequest : httpRequest)(url, options);
    // A fault after the response has begun is reported by the response as well.
    request.on("error", () => undefined).end(body === undefined ? undefined : JSON.stringify(body));
    const [response] = (await once(request, "response")) as [IncomingMessage];
    const at = new Date(response.headers.date ?? Date.now());
    return { status: response.statusCode ?? 0, body: await text(response), at };
  } catch (error) {
    const code = z.object({ code: z.string() }).safeParse(error).data?.code ?? "no connection";
    throw new Unreachable(`${who} does not answer (${signal.aborted ? "timed out" : code})`);
  }
}

export async function callEndpoint(
  who: string,
  kube: KubeReader,
  endpoint: Endpoint,
  path: string,
  call: Request = {},
): Promise<Reply> {
  if ("url" in endpoint) {
    const url = new URL(endpoint.url);
    url.pathname = url.pathname.replace(/\/+$/, "") + path;
    return callUrl(who, url.href, call);
  }
  const service = `${endpoint.scheme === "https" ? "https:" : ""}${endpoint.service}:${endpoint.port}`;
  const proxy = `/api/v1/namespaces/${endpoint.namespace}/services/${service}/proxy${endpoint.path}`;
  const signal = AbortSignal.timeout(TIME_LIMIT_MS);
  return { ...(await kube.transport.exchange(proxy + path, { signal, ...call })), at: kube.now() };
}

/** Throws AccessDenied, Unreachable or ApiError unless the call succeeded. */
export function accepted(who: string, reply: Reply): Reply {
  if (reply.status < 300) return reply;
  // The API server's proxy answers for itself with a Status object, whose message says what it could not reach.
  const said = z.object({ message: z.string() }).safeParse(jsonOf(reply)).data?.message ?? reply.body;
  const quoted = describeError(said).replace(/\s+/g, " ").trim().slice(0, QUOTED_CHARACTERS);
  const message = `${who} answered HTTP ${reply.status}${quoted && `: ${quoted}`}`;
  if (reply.status === 401 || reply.status === 403) throw new AccessDenied(`${message}. Check the credentials.`);
  throw reply.status > 500 ? new Unreachable(message) : new ApiError(reply.status, message);
}

export function decode<Result>(who: string, reply: Reply, schema: z.ZodType<Result>): Result {
  const result = schema.safeParse(jsonOf(accepted(who, reply)));
  if (!result.success) throw new Error(`what answers is not ${who}, or is a version that Paceline cannot read`);
  return result.data;
}

function jsonOf({ body }: Reply): unknown {
  try {
    return JSON.parse(body);
  } catch {
    return undefined;
  }
}
