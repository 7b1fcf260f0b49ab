// The cluster as the scheduler sees it, indexed once for all the drains that are tried on it.
import { claimsOf, nameOf } from "../../cluster/kube/kinds";
import type { DetailedNode, DetailedPod, DetailedVolume, PodTerm } from "../../cluster/kube/pod-specs";
import { labelIndex, type Selector, selects } from "../../cluster/kube/selectors";
import { groupBy } from "../../cluster/util/collections";

export interface Objects {
  nodes: DetailedNode[];
  /** None that has finished or is being deleted. */
  pods: DetailedPod[];
  volumes: DetailedVolume[];
  namespaceLabels(namespace: string): Record<string, string>;
}

/** Pods whose anti-affinity keeps some other pod out of their domains. */
export interface Repulsion {
  topologyKey: string;
  holders: DetailedPod[];
}

export class Model {
  readonly nodes: Map<string, DetailedNode>;
  readonly podsByNode: Map<string, DetailedPod[]>;
  /** Pods that are looking for a node already. */
  readonly pending: DetailedPod[];
  readonly lowestPriority: number;
  private readonly namespaces: string[];
  private readonly find: (namespace: string, selector: Selector) => DetailedPod[];
  private readonly volumesByClaim: Map<string, DetailedVolume[]>;
  private readonly selections = new Map<string, DetailedPod[]>();
  private readonly repulsions = new Map<DetailedPod, Repulsion[]>();

  constructor(private readonly objects: Objects) {
    const live = objects.pods;
    this.nodes = new Map(objects.nodes.map((node) => [nameOf(node), node]));
    this.podsByNode = groupBy(live, ({ spec }) => spec.nodeName);
    this.pending = live.filter(({ spec }) => !spec.nodeName && !spec.schedulingGates?.length);
    this.lowestPriority = live.reduce((lowest, { spec }) => Math.min(lowest, spec.priority), Infinity);
    this.namespaces = [...groupBy(live, ({ metadata }) => metadata.namespace).keys()];
    this.find = labelIndex(live);
    const bound = objects.volumes.filter(({ status }) => status.phase !== "Released");
    this.volumesByClaim = groupBy(bound, ({ spec }) => `${spec.claimRef?.namespace}/${spec.claimRef?.name}`);
    this.indexRepulsions(live);
  }

  /** An ephemeral volume is made anew with its pod, so it ties the pod to nothing. */
  volumesOf(pod: DetailedPod): DetailedVolume[] {
    return claimsOf(pod).flatMap((claim) => this.volumesByClaim.get(claim) ?? []);
  }

  /** The pods that one of `owner`'s terms is about. */
  selectedBy(term: PodTerm, owner: DetailedPod): DetailedPod[] {
    const selector = selectorOf(term, owner);
    if (!selector) return [];
    const key = keyOf(term, owner);
    const selected =
      this.selections.get(key) ?? this.namespacesOf(term, owner).flatMap((namespace) => this.find(namespace, selector));
    this.selections.set(key, selected);
    return selected;
  }

  repulsionsOf(pod: DetailedPod): Repulsion[] {
    return this.repulsions.get(pod) ?? [];
  }

  private namespacesOf({ namespaces = [], namespaceSelector }: PodTerm, { metadata }: DetailedPod): string[] {
    if (!namespaceSelector) return namespaces.length > 0 ? namespaces : [metadata.namespace ?? ""];
    return this.namespaces.filter(
      (name) => namespaces.includes(name) || selects(namespaceSelector, this.objects.namespaceLabels(name)),
    );
  }

  private indexRepulsions(live: DetailedPod[]): void {
    const terms = live.flatMap((pod) =>
      (pod.spec.affinity?.podAntiAffinity?.requiredDuringSchedulingIgnoredDuringExecution ?? []).map((term) => ({
        pod,
        term,
      })),
    );
    for (const same of groupBy(terms, ({ term, pod }) => keyOf(term, pod)).values()) {
      const { term, pod: owner } = same[0]!;
      const repulsion = { topologyKey: term.topologyKey, holders: same.map(({ pod }) => pod) };
      for (const pod of this.selectedBy(term, owner)) this.repulsions.set(pod, [...this.repulsionsOf(pod), repulsion]);
    }
  }
}

function keyOf(term: PodTerm, owner: DetailedPod): string {
  return JSON.stringify([owner.metadata.namespace, term, selectorOf(term, owner)]);
}

function selectorOf(term: PodTerm, { metadata: { labels } }: DetailedPod): Selector | undefined {
  const { labelSelector, matchLabelKeys = [], mismatchLabelKeys = [] } = term;
  const ownValues = (keys: string[], operator: string): Selector["matchExpressions"] =>
    Object.entries(labels).flatMap(([key, value]) => (keys.includes(key) ? { key, operator, values: [value] } : []));
  const more = [...ownValues(matchLabelKeys, "In"), ...ownValues(mismatchLabelKeys, "NotIn")];
  return labelSelector && { ...labelSelector, matchExpressions: [...labelSelector.matchExpressions, ...more] };
}
