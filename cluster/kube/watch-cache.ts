import { EventEmitter, setMaxListeners } from "node:events";
import { createInterface } from "node:readline";
import { z } from "zod";
import { type Kube, listPath, parse } from "./client";
import { FreshLists } from "./fresh-lists";
import { type Kind, type KubeObject, nameOf } from "./kinds";

/** Short, so that a connection which has died in silence is found out soon. */
const WATCH_SECONDS = 20;
/** A kind that is not served cannot be watched, so it is looked for again after this long. */
const ABSENT_FOR_MS = 2_000;

export const watchEvent = z.object({
  type: z.enum(["ADDED", "MODIFIED", "DELETED", "BOOKMARK"]),
  object: z.looseObject({ metadata: z.looseObject({ resourceVersion: z.string() }) }),
});

type Copy = Map<string, KubeObject>;

/**
 * Copies of the lists that have been asked for, kept current by watches. Emits `change`.
 * A copy whose watch fails is thrown away, so that a lost API shows as an error and not as old news.
 */
export class WatchCache extends EventEmitter<{ change: [] }> {
  readonly isWatched = true;
  private readonly copies = new Map<Kind, Promise<Copy | undefined>>();
  private readonly loaded = new Map<Kind, Copy>();
  private readonly absent = new Set<Kind>();
  /** Those that `copies` holds as absent. */
  private readonly unserved = new Set<Kind>();
  /** The look that the absences rest on, until they are all forgotten together. */
  private lookForAbsent?: FreshLists;
  private readonly closed = new AbortController();

  constructor(private readonly kube: Kube) {
    super();
    setMaxListeners(0, this, this.closed.signal);
  }

  async list<Item extends KubeObject>(kind: Kind<Item>): Promise<Item[] | undefined> {
    const copy = this.copies.get(kind) ?? this.load(kind);
    this.copies.set(kind, copy);
    const items = await copy;
    return items && ([...items.values()] as Item[]);
  }

  /** For a look that must not lag as a watch can. */
  afresh(): Pick<FreshLists, "list"> {
    return this.newLook();
  }

  close(): void {
    this.closed.abort();
  }

  private newLook(): FreshLists {
    return new FreshLists(this.kube, { absent: this.absent, copyOf: (kind) => this.loaded.get(kind) });
  }

  private recentLook(): FreshLists {
    if (this.lookForAbsent) return this.lookForAbsent;
    setTimeout(() => {
      for (const kind of this.unserved) this.copies.delete(kind);
      this.unserved.clear();
      this.lookForAbsent = undefined;
    }, ABSENT_FOR_MS).unref();
    return (this.lookForAbsent = this.newLook());
  }

  private async load(kind: Kind): Promise<Copy | undefined> {
    const forget = (): void => {
      this.copies.delete(kind);
      this.loaded.delete(kind);
    };
    const isAbsent = this.absent.has(kind) && (await this.recentLook().isStillAbsent(kind));
    const listed = isAbsent
      ? undefined
      : await this.kube.listWithVersion(kind).catch((error: unknown) => {
          forget();
          throw error;
        });
    if (!listed) {
      this.absent.add(kind);
      this.unserved.add(kind);
      this.recentLook();
      return undefined;
    }
    const copy = new Map(listed.items.map((item) => [nameOf(item), item]));
    this.absent.delete(kind);
    this.loaded.set(kind, copy);
    this.follow(kind, copy, listed.resourceVersion).catch(forget);
    return copy;
  }

  /** Ends only by throwing. */
  private async follow(kind: Kind, copy: Copy, resourceVersion: string): Promise<never> {
    for (;;) {
      const opened = performance.now();
      const query = { watch: "true", allowWatchBookmarks: "true", timeoutSeconds: String(WATCH_SECONDS) };
      const response = await this.kube.transport.open(listPath(kind, { ...query, resourceVersion }), {
        signal: this.closed.signal,
        silenceLimitMs: (WATCH_SECONDS + 5) * 1000,
      });
      try {
        if (response.statusCode !== 200) throw new Error("the watch was refused");
        for await (const line of createInterface({ input: response })) {
          const { type, object } = watchEvent.parse(JSON.parse(line));
          resourceVersion = object.metadata.resourceVersion;
          if (type === "BOOKMARK") continue;
          const item = parse(kind.schema, object, kind.plural);
          if (type === "DELETED") copy.delete(nameOf(item));
          else copy.set(nameOf(item), item);
          this.emit("change");
        }
      } finally {
        response.destroy();
      }
      if (performance.now() - opened < 1_000) throw new Error("the watch ended at once");
    }
  }
}
