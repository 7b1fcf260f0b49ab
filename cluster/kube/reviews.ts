import { z } from "zod";
import type { KubeReader } from "./client";

const REVIEWS = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews";

/** One request that Kubernetes may allow or refuse. `resource` is written as in a Role. */
export interface Permission {
  verb: string;
  group: string;
  resource: string;
  name?: string;
  namespace?: string;
}

/** The header for a request in the name of one of Kubernetes's own controllers. */
export function asServiceAccount(name: string): Record<string, string> {
  return { "Impersonate-User": `system:serviceaccount:kube-system:${name}` };
}

/** Unlike a review of the rules, this is answered by every authorizer that the API server has. */
export async function isAllowed(
  kube: KubeReader,
  permission: Permission | { verb: string; path: string },
  headers?: Record<string, string>,
): Promise<boolean> {
  const [resource, subresource] = "path" in permission ? [] : permission.resource.split("/");
  const spec =
    "path" in permission
      ? { nonResourceAttributes: permission }
      : { resourceAttributes: { ...permission, resource, subresource } };
  const reply = await kube.transport.send(REVIEWS, { method: "POST", body: { spec }, headers });
  return z.object({ status: z.object({ allowed: z.boolean() }) }).parse(JSON.parse(reply)).status.allowed;
}
