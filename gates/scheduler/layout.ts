// Where the pods are in the course of one imagined drain. A replacement is its pod in a new place.
import type { DetailedNode, DetailedPod, PodSpec } from "../../cluster/kube/pod-specs";
import type { Model } from "./model";
import { type Filter, neighbourFilters } from "./neighbours";
import { whyUnfit } from "./node-fit";
import { whyNoRoom } from "./room";

export class Layout {
  cordoned?: string;
  private readonly moved = new Map<DetailedPod, string | undefined>();
  private readonly arrivals = new Map<string, DetailedPod[]>();

  constructor(
    private readonly model: Model,
    readonly specOf: (pod: DetailedPod) => PodSpec,
  ) {}

  remove(pod: DetailedPod): void {
    this.moved.set(pod, undefined);
  }

  place(pod: DetailedPod, node: string): void {
    this.moved.set(pod, node);
    this.arrivals.set(node, [...(this.arrivals.get(node) ?? []), pod]);
  }

  podsOn(node: string): DetailedPod[] {
    const staying = (this.model.podsByNode.get(node) ?? []).filter((pod) => !this.moved.has(pod));
    return [...staying, ...(this.arrivals.get(node) ?? [])];
  }

  /** Why each node would not take the pod, were the pods in `without` gone. */
  filterFor(pod: DetailedPod, without = new Set<DetailedPod>()): Filter {
    const { model, cordoned } = this;
    const spec = this.specOf(pod);
    const volumes = model.volumesOf(pod);
    const nodeOf = (other: DetailedPod): DetailedNode | undefined =>
      without.has(other)
        ? undefined
        : model.nodes.get((this.moved.has(other) ? this.moved.get(other) : other.spec.nodeName) ?? "");
    const present = (node: DetailedNode): PodSpec[] =>
      this.podsOn(node.metadata.name)
        .filter((other) => !without.has(other))
        .map((other) => (this.moved.has(other) ? this.specOf(other) : other.spec));
    const filters: Filter[] = [
      (node) => whyUnfit(spec, volumes, node),
      ...neighbourFilters(pod, spec, { model, nodeOf, cordoned }),
      (node) => whyNoRoom(spec, node, present(node)),
    ];
    return (node) => filters.reduce<string | undefined>((why, filter) => why ?? filter(node), undefined);
  }

  /** The nodes that would take the pod once those of lower priority had gone, each with those pods. */
  byPreemption(pod: DetailedPod, nodes: DetailedNode[]): { node: DetailedNode; victims: DetailedPod[] }[] {
    const spec = this.specOf(pod);
    if (spec.preemptionPolicy === "Never" || spec.priority <= this.model.lowestPriority) return [];
    const volumes = this.model.volumesOf(pod);
    return nodes
      .filter((node) => !whyUnfit(spec, volumes, node))
      .map((node) => ({
        node,
        victims: this.podsOn(node.metadata.name).filter((p) => p.spec.priority < spec.priority),
      }))
      .filter(({ node, victims }) => victims.length > 0 && !this.filterFor(pod, new Set(victims))(node));
  }
}
