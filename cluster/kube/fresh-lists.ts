import { z } from "zod";
import { type KubeReader, parse } from "./client";
import { servedVersions } from "./discovery";
import { type Kind, type KubeObject, nameOf } from "./kinds";

/** What earlier reads found. It spares work, and is never the answer by itself. */
export interface Memory {
  /** The kinds that the cluster did not serve when they were last listed. */
  absent: Set<Kind>;
  /** By `namespace/name`. */
  copyOf(kind: Kind): ReadonlyMap<string, KubeObject> | undefined;
}

/** Lists for one look at the cluster. Each is a consistent read made for that look, as is each absence. */
export class FreshLists {
  private served?: Promise<Set<string> | undefined>;

  constructor(
    private readonly kube: KubeReader,
    private readonly memory: Memory,
  ) {}

  async list<Item extends KubeObject>(kind: Kind<Item>): Promise<Item[] | undefined> {
    if (await this.isStillAbsent(kind)) return undefined;
    const copy = this.memory.copyOf(kind);
    const items = await this.kube.list(copy ? parsingOnlyNews(kind, copy) : kind);
    if (!items) this.memory.absent.add(kind);
    else this.memory.absent.delete(kind);
    return items;
  }

  /** One request speaks for every add-on that is not installed. Without its answer, each kind is asked for. */
  async isStillAbsent(kind: Kind): Promise<boolean> {
    if (!this.memory.absent.has(kind)) return false;
    const served = await (this.served ??= servedVersions(this.kube).catch(() => undefined));
    return served !== undefined && !served.has(kind.apiVersion);
  }
}

/** Parsing is most of what a large list costs, and an object with the same resource version is the same object. */
function parsingOnlyNews<Item extends KubeObject>(kind: Kind<Item>, copy: ReadonlyMap<string, KubeObject>): Kind<Item> {
  const schema = z.unknown().transform((raw): Item => {
    const listed = raw as Partial<KubeObject> | null;
    const known = listed?.metadata && copy.get(nameOf({ metadata: listed.metadata }));
    const isSame = known && known.metadata.resourceVersion === listed.metadata?.resourceVersion;
    return isSame ? (known as Item) : parse(kind.schema, raw, kind.plural);
  });
  return { ...kind, schema };
}
