// Operators that keep their pods from being evicted, and move them when a webhook has seen the attempt.
import { nameOf, namespaces, type Pod, type PodDisruptionBudget } from "../../cluster/kube/kinds";
import { hears, mutatingWebhooks, validatingWebhooks, type Webhook } from "../../cluster/kube/webhooks";
import type { ClusterView } from "../framework/cluster-view";
import type { Policy } from "../framework/config";
import { LIST_WATCH, rule } from "../framework/permissions";
import { workloadName } from "./workloads";

export const ADMISSION_RULES = [
  rule(LIST_WATCH, "", "namespaces"),
  rule(LIST_WATCH, "admissionregistration.k8s.io", "validatingwebhookconfigurations mutatingwebhookconfigurations"),
];

/** These two hear of every eviction, and act only on their own pods. */
const OWN_PODS: [webhook: RegExp, label: RegExp][] = [
  [/\.kubevirt\.io$/, /^kubevirt\.io$/],
  [/\.strimzi\.io$/, /^strimzi\.io\//],
];

export interface Admission {
  webhooks: Webhook[];
  namespaceLabels: (namespace?: string) => Record<string, string>;
}

export async function readAdmission(view: ClusterView): Promise<Admission> {
  const [validating = [], mutating = [], all = []] = await Promise.all([
    view.listIfServed(validatingWebhooks),
    view.listIfServed(mutatingWebhooks),
    view.listIfServed(namespaces),
  ]);
  const labels = new Map(all.map(({ metadata }) => [metadata.name, metadata.labels]));
  return {
    webhooks: [...mutating, ...validating].flatMap(({ webhooks }) => webhooks),
    namespaceLabels: (namespace = "") => labels.get(namespace) ?? UNSEEN.namespaceLabels(namespace),
  };
}

/** What is known without the permission to look. */
export const UNSEEN: Admission = {
  webhooks: [],
  namespaceLabels: (namespace = "") => ({ "kubernetes.io/metadata.name": namespace }),
};

/** A policy engine hears of evictions among everything else, and moves nothing. */
export function evictionWebhooks(pod: Pod, { webhooks, namespaceLabels }: Admission): Webhook[] {
  const labels = Object.keys(pod.metadata.labels);
  return webhooks.filter(
    (webhook) =>
      hears(webhook, "evictions", namespaceLabels(pod.metadata.namespace)) &&
      webhook.rules.every(({ resources }) => resources.every((name) => /^pods(\/eviction)?$/.test(name))) &&
      OWN_PODS.every(([name, label]) => !name.test(webhook.name) || labels.some((key) => label.test(key))),
  );
}

export function isWaitedFor(pod: Pod, pdbs: PodDisruptionBudget[], { waitForEviction }: Policy): boolean {
  return [workloadName(pod), ...pdbs.map(nameOf)].some((name) => name && waitForEviction.includes(name));
}

/** It would refuse even if every pod were ready. */
export function isClosed({ status }: PodDisruptionBudget): boolean {
  return status.expectedPods > 0 && status.desiredHealthy >= status.expectedPods;
}
