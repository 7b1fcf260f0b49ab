// A dry run is answered while a webhook's own pods still run. The drain may take those too.
import { isReady } from "../../cluster/kube/kinds";
import { serviceSelector } from "../../cluster/kube/lookups";
import type { DetailedPod } from "../../cluster/kube/pod-specs";
import { labelIndex, selects } from "../../cluster/kube/selectors";
import { hears, type Webhook } from "../../cluster/kube/webhooks";
import type { Admission } from "../drain/movers";
import type { ClusterView } from "../framework/cluster-view";

/** A webhook without which no pod that it covers can be made, and the ready pods that serve it. */
export interface WebhookServer {
  webhook: Webhook;
  pods: DetailedPod[];
}

export async function readWebhookServers(
  { cluster }: ClusterView,
  { webhooks, namespaceLabels }: Admission,
  pods: DetailedPod[],
): Promise<WebhookServer[]> {
  const inUse = [...new Set(pods.map(({ metadata }) => metadata.namespace))];
  const needed = webhooks.filter(
    (webhook) =>
      webhook.failurePolicy === "Fail" && inUse.some((name) => hears(webhook, "pods", namespaceLabels(name))),
  );
  if (needed.length === 0) return [];
  const find = labelIndex(pods.filter(isReady));
  const servers = needed.map(async (webhook) => {
    const { service } = webhook.clientConfig;
    const matchLabels = service && (await serviceSelector(cluster.kube, service));
    return {
      webhook,
      pods: service && matchLabels ? find(service.namespace, { matchLabels, matchExpressions: [] }) : [],
    };
  });
  return (await Promise.all(servers)).filter((server) => server.pods.length > 0);
}

export function covers(webhook: Webhook, { metadata }: DetailedPod, { namespaceLabels }: Admission): boolean {
  return (
    hears(webhook, "pods", namespaceLabels(metadata.namespace)) && selects(webhook.objectSelector, metadata.labels)
  );
}
