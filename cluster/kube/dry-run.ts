// Asks the API server what it would do. Admission runs in full, and nothing is stored.
import { z } from "zod";
import { ApiError, describeError } from "../util/errors";
import { jsonOrUndefined } from "../util/text";
import { collectionPath, type KubeReader, objectPath } from "./client";
import { type Kind, type Pod, pods } from "./kinds";
import { asServiceAccount } from "./reviews";
import type { Call } from "./transport";

/** A webhook is given up to 30 seconds, and its failure is an answer too. */
const SILENCE_LIMIT_MS = 35_000;

export interface Refusal {
  cause: "webhook down" | "no dry runs" | "budget" | "quota" | "too early" | "exists" | "denied";
  status: number;
  /** The API server's own words. */
  message: string;
  webhook?: string;
}

/** With no refusal, `object` is what would have been stored. */
export interface Answer {
  refusal?: Refusal;
  object?: unknown;
}

const statusBody = z.object({ message: z.string(), reason: z.string().optional() });

const CAUSES: [RegExp, Refusal["cause"]][] = [
  [/admission webhook "([^"]+)" denied the request/, "denied"],
  [/admission webhook "([^"]+)" does not support dry run/, "no dry runs"],
  [/failed calling webhook "([^"]+)"/, "webhook down"],
  [/violate the pod's disruption budget|more than one PodDisruptionBudget|^poddisruptionbudget\.policy /, "budget"],
  [/ is forbidden: exceeded quota: /, "quota"],
  [/ is forbidden: status unknown for quota/, "too early"],
];

/** Throws where the answer says nothing of the object, as when the server is failing or the credentials are. */
export async function admit(kube: KubeReader, path: string, call: Call): Promise<Answer> {
  const { status, body } = await kube.transport.exchange(path, { method: "POST", ...call });
  const object = jsonOrUndefined(body);
  if (status < 300) return { object };
  const { message: said = "", reason } = statusBody.safeParse(object).data ?? {};
  const message = describeError(said);
  for (const [pattern, cause] of CAUSES) {
    const match = pattern.exec(message);
    if (match) return { refusal: { cause, status, message, webhook: match[1] } };
  }
  if (reason === "AlreadyExists") return { refusal: { cause: "exists", status, message } };
  const error = kube.transport.errorFor(status, body);
  if (!(error instanceof ApiError)) throw error;
  return { refusal: { cause: "denied", status, message } };
}

/** `account` is a service account of kube-system, in whose name to ask. */
export function rehearseCreation(
  kube: KubeReader,
  kind: Kind,
  body: { metadata: { namespace?: string } },
  account?: string,
): Promise<Answer> {
  const headers = account === undefined ? {} : asServiceAccount(account);
  const path = `${collectionPath(kind, body.metadata.namespace)}?dryRun=All`;
  return admit(kube, path, { body, headers, silenceLimitMs: SILENCE_LIMIT_MS });
}

/** Marked twice, since a webhook may read either mark, and some move the pod when they take the eviction for real. */
export function rehearseEviction(kube: KubeReader, { metadata }: Pod): Promise<Answer> {
  const body = {
    apiVersion: "policy/v1",
    kind: "Eviction",
    metadata: { name: metadata.name, namespace: metadata.namespace },
    deleteOptions: { dryRun: ["All"] },
  };
  return admit(kube, `${objectPath(pods, metadata)}/eviction?dryRun=All`, { body, silenceLimitMs: SILENCE_LIMIT_MS });
}
