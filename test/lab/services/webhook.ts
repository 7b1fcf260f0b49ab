// An admission webhook, which the lab's real API server calls.
import { createServer } from "node:https";
import { json } from "node:stream/consumers";
import type { LabContext } from "../context";
import { listen } from "../ports";

/** The lab's server certificate is for this address. */
const ADDRESS = "127.0.2.2";
const PROBE = "lab-probe";

export interface Review {
  name: string;
  namespace: string;
  dryRun: boolean;
  userInfo: { username: string };
  object: { metadata: { labels?: Record<string, string> }; deleteOptions?: { dryRun?: string[] } };
}

export interface WebhookSpec {
  name: string;
  resource: "pods" | "pods/eviction";
  namespace: string;
  /** Undefined admits it. */
  deny?(review: Review): { code: number; message: string } | undefined;
}

export interface RunningWebhook {
  readonly reviews: Review[];
  /** The server stops, and its configuration stays. */
  stop(): void;
  remove(): Promise<unknown>;
}

/** Resolves once the API server calls it. */
export async function startWebhook(lab: LabContext, spec: WebhookSpec): Promise<RunningWebhook> {
  const { name, resource, namespace } = spec;
  const reviews: Review[] = [];
  let isCalled = false;
  const server = createServer(lab.pki.server, async (request, response) => {
    const { request: review, ...envelope } = (await json(request)) as { request: Review & { uid: string } };
    const isProbe = review.name === PROBE;
    isCalled = true;
    if (!isProbe) reviews.push(review);
    const status = isProbe ? undefined : spec.deny?.(review);
    response.writeHead(200, { "content-type": "application/json" });
    response.end(JSON.stringify({ ...envelope, response: { uid: review.uid, allowed: !status, status } }));
  });
  const stop = () => void server.close().closeAllConnections();
  lab.life.signal.addEventListener("abort", stop);

  const webhook = {
    name,
    clientConfig: { url: `https://${ADDRESS}:${await listen(server, ADDRESS)}/`, caBundle: btoa(lab.pki.ca.cert) },
    rules: [{ apiGroups: [""], apiVersions: ["v1"], operations: ["CREATE"], resources: [resource] }],
    namespaceSelector: { matchLabels: { "kubernetes.io/metadata.name": namespace } },
    admissionReviewVersions: ["v1"],
    sideEffects: "NoneOnDryRun",
    failurePolicy: "Fail",
  };
  const apiVersion = "admissionregistration.k8s.io/v1";
  await lab.kube.apply([
    { apiVersion, kind: "ValidatingWebhookConfiguration", metadata: { name }, webhooks: [webhook] },
  ]);
  const path = `/api/v1/namespaces/${namespace}/pods${resource === "pods" ? "" : `/${PROBE}/eviction`}?dryRun=All`;
  // Pod Security comes before any webhook, so the probe must pass it at its strictest.
  const securityContext = {
    runAsNonRoot: true,
    allowPrivilegeEscalation: false,
    capabilities: { drop: ["ALL"] },
    seccompProfile: { type: "RuntimeDefault" },
  };
  const probe = { metadata: { name: PROBE }, spec: { containers: [{ name: "app", image: "app", securityContext }] } };
  await lab.life.until(`the API server to call ${name}`, () => lab.kube.call("POST", path, probe).then(() => isCalled));
  return {
    reviews,
    stop,
    remove: () => lab.kube.insist("DELETE", `/apis/${apiVersion}/validatingwebhookconfigurations/${name}`),
  };
}
