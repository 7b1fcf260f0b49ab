// The nodes on which Rook has OSDs, or would make them, as of v1.20.
import { z } from "zod";
import type { KubeReader } from "../kube/client";
import { type ItemOf, type KubeNode, labelSelector, withFields } from "../kube/kinds";
import { meets } from "../kube/selectors";
import { cephClusters, rookApp, rookPods } from "./rook";

const term = labelSelector.pick({ matchExpressions: true });
const nodeAffinity = z.object({
  requiredDuringSchedulingIgnoredDuringExecution: z.object({ nodeSelectorTerms: z.array(term) }).nullish(),
});

const storageSpecs = withFields(cephClusters, {
  spec: z
    .object({
      placement: z.record(z.string(), z.object({ nodeAffinity: nodeAffinity.nullish() }).nullable()).nullish(),
      storage: z
        .object({
          useAllNodes: z.boolean().optional(),
          nodes: z.array(z.object({ name: z.string().optional() })).nullish(),
          storageClassDeviceSets: z.array(z.object({})).nullish(),
        })
        .nullish(),
    })
    .prefault({}),
});

/** In doubt a node counts. Throws if Rook's objects cannot be read. */
export async function rookStorageNodes(kube: KubeReader, among: KubeNode[]): Promise<KubeNode[]> {
  const clusters = await kube.list(storageSpecs);
  if (!clusters) return [];
  const osds = ((await kube.list(rookPods)) ?? []).filter(({ metadata }) => metadata.labels.app === rookApp.osd);
  // An OSD that is not scheduled names its node in a selector.
  const hosts = new Set(osds.flatMap(({ spec }) => spec.nodeName ?? Object.values(spec.nodeSelector)));
  return among.filter(
    (node) => namesOf(node).some((name) => hosts.has(name)) || clusters.some((cluster) => wouldUse(cluster, node)),
  );
}

/** Rook also knows a node by its hostname label, and its operator can be told to use any other label for that. */
function namesOf({ metadata }: KubeNode): string[] {
  return [metadata.name, ...Object.values(metadata.labels).filter(Boolean)];
}

function wouldUse({ spec: { storage, placement } }: ItemOf<typeof storageSpecs>, node: KubeNode): boolean {
  // An OSD on a PVC goes wherever the scheduler puts it.
  if (storage?.storageClassDeviceSets?.length) return true;
  if (!storage?.useAllNodes) return storage?.nodes?.some(({ name = "" }) => namesOf(node).includes(name)) ?? false;
  const affinity = placement?.osd?.nodeAffinity ?? placement?.all?.nodeAffinity;
  const terms = affinity?.requiredDuringSchedulingIgnoredDuringExecution?.nodeSelectorTerms;
  const { labels } = node.metadata;
  return terms?.some(({ matchExpressions }) => matchExpressions.every((each) => meets(each, labels))) ?? true;
}
