// Admission webhooks and policies, and which requests reach them.
import { z } from "zod";
import { kind, labelSelector } from "./kinds";
import { selects } from "./selectors";

const words = z.array(z.string()).default([]);

const rules = z.array(z.object({ apiGroups: words, operations: words, resources: words })).default([]);

const webhook = z.object({
  name: z.string(),
  failurePolicy: z.string().default("Fail"),
  clientConfig: z.object({
    service: z.object({ namespace: z.string(), name: z.string(), path: z.string().optional() }).optional(),
  }),
  rules,
  namespaceSelector: labelSelector.prefault({}),
  objectSelector: labelSelector.prefault({}),
  matchConditions: z.array(z.object({})).default([]),
});
export type Webhook = z.infer<typeof webhook>;

const GROUP = "admissionregistration.k8s.io/v1";
const shape = { webhooks: z.array(webhook).default([]) };
export const validatingWebhooks = kind(GROUP, "validatingwebhookconfigurations", shape);
export const mutatingWebhooks = kind(GROUP, "mutatingwebhookconfigurations", shape);
export const admissionPolicies = kind(GROUP, "validatingadmissionpolicies", {
  spec: z.object({
    matchConstraints: z
      .object({ resourceRules: rules, namespaceSelector: labelSelector.prefault({}) })
      .prefault({})
      .transform(({ resourceRules, namespaceSelector }) => ({ rules: resourceRules, namespaceSelector })),
  }),
});

/** The requests that a webhook or a policy is asked about. */
export type Match = Pick<Webhook, "rules" | "namespaceSelector">;

const PATTERNS = { pods: ["pods", "pods/*", "*", "*/*"], evictions: ["pods/eviction", "pods/*", "*/eviction", "*/*"] };

/** Whether it is asked about the creation of these, in a namespace with these labels. */
export function hears(
  { rules, namespaceSelector }: Match,
  what: keyof typeof PATTERNS,
  namespaceLabels: Record<string, string>,
): boolean {
  const has = (given: string[], wanted: string[]): boolean => given.some((word) => wanted.includes(word));
  return (
    rules.some(
      ({ apiGroups, operations, resources }) =>
        has(apiGroups, ["", "*"]) && has(operations, ["CREATE", "*"]) && has(resources, PATTERNS[what]),
    ) && selects(namespaceSelector, namespaceLabels)
  );
}
