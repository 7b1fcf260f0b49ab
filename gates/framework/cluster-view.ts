import pLimit from "p-limit";
import type { KubeReader } from "../../cluster/kube/client";
import { type Kind, type KubeObject } from "../../cluster/kube/kinds";
import type { Cluster } from "../../cluster/machines/cluster";
import type { Etcd, Machine, MachineFacts } from "../../cluster/machines/machine";

const NODES_AT_ONCE = 16;

export type MachineReader = Omit<Machine, "etcd" | "pull" | "install" | "reboot" | "rollback" | "applyConfig"> & {
  etcd: Pick<Etcd, "members" | "status" | "alarms" | "quota" | "launch">;
};

/** The cluster, less the calls that change it. */
export interface ClusterReader extends Pick<Cluster, "machines" | "inventory" | "configs" | "ignition" | "members"> {
  readonly kube: KubeReader;
  machine(name: string): MachineReader;
}

/** Some objects of a kind. `selector` is for the API server, and selects at least what `has` does. */
export interface Subset<Item extends KubeObject> {
  of: Kind<Item>;
  selector: Pick<Kind, "labelSelector" | "fieldSelector">;
  has(item: Item): boolean;
}

/** The cluster at one moment. However many gates ask for a thing, it is read once. */
export class ClusterView {
  private readonly seen = new Map<unknown, Promise<unknown>>();
  private readonly details = new Map<Kind | undefined, Kind>();
  /** How far each piece of work that a gate waits for had got in this view. */
  readonly progress = new Map<string, number>();

  /** Lists come from `source`: by default the API server itself, and during a wait the watch cache. */
  constructor(
    readonly cluster: ClusterReader,
    private readonly source: Pick<KubeReader, "list"> & { isWatched?: boolean } = cluster.kube,
  ) {}

  /** A later moment, from the same source. */
  anew(): ClusterView {
    return new ClusterView(this.cluster, this.source);
  }

  once<Value>(key: unknown, read: () => Promise<Value>): Promise<Value> {
    if (!this.seen.has(key)) this.seen.set(key, read());
    return this.seen.get(key) as Promise<Value>;
  }

  /** Undefined when the cluster does not serve this kind. */
  listIfServed<Item extends KubeObject>(kind: Kind<Item>): Promise<Item[] | undefined> {
    const detailed = this.details.get(kind) as Kind<Item> | undefined;
    return this.once(kind, () => (detailed ? this.listIfServed(detailed) : this.source.list(kind)));
  }

  /** From now on each of these is listed in place of its base. */
  prefer(details: Kind[]): void {
    for (const kind of details) this.details.set(kind.base, kind);
  }

  async list<Item extends KubeObject>(kind: Kind<Item>): Promise<Item[]> {
    const items = await this.listIfServed(kind);
    if (!items) throw new Error(`the cluster does not serve ${kind.plural} (${kind.apiVersion})`);
    return items;
  }

  hasListed(kind: Kind): boolean {
    return this.seen.has(kind);
  }

  /** Asks for no more than these, unless the whole list is at hand. */
  async select<Item extends KubeObject>(subset: Subset<Item>): Promise<Item[]> {
    const { of: kind, selector } = subset;
    const listed =
      this.source.isWatched || this.hasListed(kind)
        ? this.list(kind)
        : this.once(`${kind.apiVersion} ${kind.plural} ${JSON.stringify(selector)}`, () =>
            this.list({ ...kind, ...selector }),
          );
    return (await listed).filter((item) => subset.has(item));
  }

  facts(node: string): Promise<MachineFacts> {
    return this.once(`facts of ${node}`, async () => this.cluster.machine(node).describe());
  }
}

/** Asks several nodes, a few at a time. One that fails gives its Error, so that the rest are still heard. */
export async function askEach<Answer>(
  nodes: string[],
  ask: (node: string) => Promise<Answer>,
): Promise<Map<string, Answer | Error>> {
  const limit = pLimit(NODES_AT_ONCE);
  const asError = (error: unknown): Error => (error instanceof Error ? error : new Error(String(error)));
  return new Map(await Promise.all(nodes.map(async (node) => [node, await limit(ask, node).catch(asError)] as const)));
}

export function answers<Answer>(asked: Map<string, Answer | Error>): [string, Answer][] {
  return [...asked].filter((entry): entry is [string, Answer] => !(entry[1] instanceof Error));
}
