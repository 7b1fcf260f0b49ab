// JSON over HTTP. No error quotes a URL, which may hold credentials.
import { type IncomingMessage, request as httpRequest } from "node:http";
import { request as httpsRequest, type RequestOptions } from "node:https";
import { text } from "node:stream/consumers";
import { HttpsProxyAgent } from "https-proxy-agent";
import { getProxyForUrl } from "proxy-from-env";
import { z } from "zod";
import { deadline } from "./deadline";
import { AccessDenied, ApiError, describeError, UnexpectedReply, Unreachable } from "./errors";
import { jsonOrUndefined } from "./text";

export const TIME_LIMIT_MS = 10_000;
const QUOTED_CHARACTERS = 300;

export interface Request {
  method?: "GET" | "POST" | "PUT" | "PATCH" | "DELETE";
  body?: unknown;
  headers?: Record<string, string>;
  signal?: AbortSignal;
}

export type Tls = Pick<RequestOptions, "ca" | "servername" | "rejectUnauthorized">;

export interface Reply {
  status: number;
  body: string;
  /** By the server's clock, and up to a second early. */
  at: Date;
  /** The header WWW-Authenticate. */
  challenge?: string;
}

/** Every HTTP request is made here. It resolves with any response, and `options.timeout` limits a silence. */
export function openRequest(
  url: string,
  options: RequestOptions,
  json?: unknown,
  contentType = "application/json",
): Promise<IncomingMessage> {
  const body = json === undefined ? "" : JSON.stringify(json);
  return new Promise((resolve, reject) => {
    const request = (new URL(url).protocol === "https:" ? httpsRequest : httpRequest)(url, options, resolve);
    request.on("timeout", () => request.destroy(new Error("timed out")));
    request.on("error", reject);
    request.setHeader("content-type", contentType);
    // Node frames the body of a DELETE only when told its length.
    request.setHeader("content-length", Buffer.byteLength(body));
    request.end(body);
  });
}

/** Follows no redirect. A user and password in the URL are sent as basic authentication. */
export async function callUrl(
  who: string,
  url: string,
  call: Request = {},
  connection: Tls & Pick<RequestOptions, "agent"> = {},
): Promise<Reply> {
  const { method = "GET", body, headers, signal = deadline(TIME_LIMIT_MS) } = call;
  const options = { agent: false, ...connection, method, headers, signal };
  try {
    const response = await openRequest(url, options, body);
    const at = new Date(response.headers.date ?? Date.now());
    const challenge = response.headers["www-authenticate"];
    return { status: response.statusCode ?? 0, body: await text(response), at, challenge };
  } catch (error) {
    const code = z.object({ code: z.string() }).safeParse(error).data?.code ?? "no connection";
    throw new Unreachable(`${who} does not answer (${signal.aborted ? "timed out" : code})`);
  }
}

/** For a host outside the cluster, which is reached through HTTPS_PROXY unless NO_PROXY names it. */
export async function callPublicUrl(who: string, url: string, call: Request = {}): Promise<Reply> {
  const proxy = getProxyForUrl(url);
  const signal = deadline(TIME_LIMIT_MS);
  return callUrl(who, url, { signal, ...call }, proxy ? { agent: new HttpsProxyAgent(proxy, { signal }) } : {});
}

/** Throws AccessDenied, Unreachable or ApiError unless the call succeeded. */
export function accepted(who: string, reply: Reply): Reply {
  if (reply.status < 300) return reply;
  // The API server's proxy answers for itself with a Status object, whose message says what it could not reach.
  const said = z.object({ message: z.string() }).safeParse(jsonOrUndefined(reply.body)).data?.message ?? reply.body;
  const quoted = describeError(said).replace(/\s+/g, " ").trim().slice(0, QUOTED_CHARACTERS);
  const message = `${who} answered HTTP ${reply.status}${quoted && `: ${quoted}`}`;
  if (reply.status === 401 || reply.status === 403) throw new AccessDenied(`${message}. Check the credentials.`);
  throw reply.status > 500 ? new Unreachable(message) : new ApiError(reply.status, message);
}

export function decode<Result>(who: string, reply: Reply, schema: z.ZodType<Result>): Result {
  const result = schema.safeParse(jsonOrUndefined(accepted(who, reply).body));
  if (!result.success)
    throw new UnexpectedReply(`what answers is not ${who}, or is a version that Paceline cannot read`);
  return result.data;
}
