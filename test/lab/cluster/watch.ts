import { createInterface } from "node:readline";
import type { V1LabelSelector } from "@kubernetes/client-node";
import type { Lifetime } from "../lifetime";
import { keyOf, type Kube, type Stored } from "./kube";

type Listener<Kind> = (object: Stored<Kind>, isDeleted: boolean) => void;

/** The objects under one API path, kept current. Keys are `namespace/name`, or `name`. */
export class Watched<Kind = unknown> {
  private readonly objects = new Map<string, Stored<Kind>>();
  private readonly listeners: Listener<Kind>[] = [];
  /** Resolves after the first listing. */
  readonly synced: Promise<void>;
  changedAt = 0;

  constructor(
    private readonly kube: Kube,
    private readonly path: string,
    private readonly life: Lifetime,
  ) {
    this.synced = new Promise((resolve) => void life.background(() => this.follow(resolve)));
  }

  get(key: string): Stored<Kind> | undefined {
    return this.objects.get(key);
  }

  all(): Stored<Kind>[] {
    return [...this.objects.values()];
  }

  /** The listener first hears of every object that is already known. */
  on(listener: Listener<Kind>): void {
    this.listeners.push(listener);
    for (const object of this.all()) listener(object, false);
  }

  private async follow(onSynced: () => void): Promise<void> {
    for (;;) {
      type List = { metadata: { resourceVersion: string }; items: Stored<Kind>[] };
      const { status, body } = await this.kube.insist<List>("GET", this.path);
      if (status === 200) {
        const listed = new Set(body.items.map(({ metadata }) => metadata.uid));
        for (const object of this.all()) if (!listed.has(object.metadata.uid)) this.take(object, true);
        for (const object of body.items) this.take(object, false);
        onSynced();
        // However a watch ends, a new listing makes up for what it missed.
        await this.stream(body.metadata.resourceVersion).catch(() => undefined);
      }
      await this.life.sleep(50);
    }
  }

  private async stream(version: string): Promise<void> {
    const response = await this.kube.open("GET", `${this.path}?watch=1&resourceVersion=${version}`, undefined, {
      timeout: 0,
    });
    if (response.statusCode !== 200) return void response.destroy();
    for await (const line of createInterface({ input: response })) {
      const { type, object } = JSON.parse(line) as { type: string; object: Stored<Kind> };
      if (type === "ERROR") return void response.destroy();
      this.take(object, type === "DELETED");
    }
  }

  private take(object: Stored<Kind>, isDeleted: boolean): void {
    const key = keyOf(object);
    if (isDeleted) this.objects.delete(key);
    else if (this.objects.get(key)?.metadata.resourceVersion === object.metadata.resourceVersion) return;
    else this.objects.set(key, object);
    this.changedAt = Date.now();
    for (const listener of this.listeners) void this.life.background(() => listener(object, isDeleted));
  }
}

export function selects(selector: V1LabelSelector | undefined, labels: Record<string, string> = {}): boolean {
  if (!selector) return false;
  const hasLabels = Object.entries(selector.matchLabels ?? {}).every(([key, value]) => labels[key] === value);
  const meetsExpressions = (selector.matchExpressions ?? []).every(({ key, operator, values }) => {
    const isFound = key in labels && (values?.includes(labels[key]!) ?? true);
    return isFound === (operator === "In" || operator === "Exists");
  });
  return hasLabels && meetsExpressions;
}

/** Whether a Node or a pod reports Ready. */
export function isReady(object?: { status?: { conditions?: { type: string; status: string }[] } }): boolean {
  return object?.status?.conditions?.some(({ type, status }) => type === "Ready" && status === "True") ?? false;
}
