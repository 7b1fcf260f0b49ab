// The scheduler's filters that look at where other pods are: affinity, anti-affinity and spread.
import type { DetailedNode, DetailedPod, PodSpec } from "../../cluster/kube/pod-specs";
import { repellingTaint } from "../drain/taints";
import type { Model } from "./model";
import { wantsNode } from "./node-fit";

export type Filter = (node: DetailedNode) => string | undefined;

export interface Surroundings {
  model: Model;
  /** Undefined for a pod that is on no node, or is to be disregarded. */
  nodeOf(pod: DetailedPod): DetailedNode | undefined;
  /** The node that is cordoned, if any. */
  cordoned?: string;
}

export function neighbourFilters(pod: DetailedPod, spec: PodSpec, around: Surroundings): Filter[] {
  return [...affinity(pod, spec, around), ...antiAffinity(pod, spec, around), ...spread(pod, spec, around)];
}

const domainOf = (node: DetailedNode | undefined, key: string): string | undefined => node?.metadata.labels[key];

function domainsOf(pods: DetailedPod[], key: string, around: Surroundings): Set<string | undefined> {
  return new Set(pods.flatMap((pod) => domainOf(around.nodeOf(pod), key) ?? []));
}

/** Only a pod that meets every term counts. The first of pods that want each other may go anywhere. */
function affinity(pod: DetailedPod, spec: PodSpec, around: Surroundings): Filter[] {
  const terms = spec.affinity?.podAffinity?.requiredDuringSchedulingIgnoredDuringExecution ?? [];
  const [first = [], ...others] = terms.map((term) => around.model.selectedBy(term, pod));
  const sets = others.map((selected) => new Set(selected));
  const partners = first.filter((partner) => sets.every((selected) => selected.has(partner)));
  const isFirst = partners.includes(pod) && !partners.some((partner) => around.nodeOf(partner));
  return terms.map(({ topologyKey }) => {
    const domains = domainsOf(partners, topologyKey, around);
    return (node) => {
      const domain = domainOf(node, topologyKey);
      return domain !== undefined && (isFirst || domains.has(domain)) ? undefined : "no pod that its affinity wants";
    };
  });
}

function antiAffinity(pod: DetailedPod, spec: PodSpec, around: Surroundings): Filter[] {
  const terms = spec.affinity?.podAntiAffinity?.requiredDuringSchedulingIgnoredDuringExecution ?? [];
  const own = terms.map((term) => ({ topologyKey: term.topologyKey, holders: around.model.selectedBy(term, pod) }));
  return [...own, ...around.model.repulsionsOf(pod)].map(({ topologyKey, holders }) => {
    const domains = domainsOf(holders, topologyKey, around);
    return (node) => (domains.has(domainOf(node, topologyKey)) ? "pod anti-affinity" : undefined);
  });
}

/** By default a cordoned node still counts as a domain, and as the emptiest it keeps pods off the others. */
function spread(pod: DetailedPod, spec: PodSpec, around: Surroundings): Filter[] {
  const constraints = (spec.topologySpreadConstraints ?? []).filter((c) => c.whenUnsatisfiable === "DoNotSchedule");
  return constraints.map((constraint) => {
    const { topologyKey, maxSkew, minDomains = 1, nodeAffinityPolicy, nodeTaintsPolicy } = constraint;
    const isRepelled = (node: DetailedNode): boolean =>
      node.metadata.name === around.cordoned || repellingTaint(node, { spec }) !== undefined;
    const counts = (node: DetailedNode | undefined): node is DetailedNode =>
      node !== undefined &&
      constraints.every((each) => domainOf(node, each.topologyKey) !== undefined) &&
      (nodeAffinityPolicy === "Ignore" || wantsNode(spec, node)) &&
      (nodeTaintsPolicy !== "Honor" || !isRepelled(node));

    const sizes = new Map([...around.model.nodes.values()].filter(counts).map((n) => [domainOf(n, topologyKey), 0]));
    const selected = around.model.selectedBy(constraint, pod);
    for (const node of selected.map((other) => around.nodeOf(other)).filter(counts)) {
      sizes.set(domainOf(node, topologyKey), (sizes.get(domainOf(node, topologyKey)) ?? 0) + 1);
    }
    const most = (sizes.size < minDomains ? 0 : Math.min(...sizes.values())) + maxSkew - Number(selected.includes(pod));
    return (node) => {
      const domain = domainOf(node, topologyKey);
      return domain !== undefined && (sizes.get(domain) ?? 0) <= most
        ? undefined
        : `topology spread over ${topologyKey}`;
    };
  });
}
