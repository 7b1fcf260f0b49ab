import { inParallel, type Lifetime } from "../lifetime";
import type { Kube } from "./kube";

/**
 * Keeps a set of objects, by API path, in the cluster: it writes those that changed and deletes those that left the
 * set. A path that ends in /status is merged into its object's status.
 */
export class Mirror {
  private wanted = new Map<string, object>();
  private readonly written = new Map<string, string>();
  private readonly trigger: () => void;
  private flushed = this.wanted;

  constructor(
    private readonly kube: Kube,
    life: Lifetime,
  ) {
    this.trigger = life.reconciler(() => this.flush());
  }

  get isCurrent(): boolean {
    return this.flushed === this.wanted;
  }

  set(objects: Map<string, object>): void {
    this.wanted = objects;
    this.trigger();
  }

  private async flush(): Promise<void> {
    const wanted = this.wanted;
    const isStatus = (path: string) => path.endsWith("/status");
    const write = async (path: string) => {
      const object = wanted.get(path)!;
      const json = JSON.stringify(object);
      if (this.written.get(path) === json) return;
      const { status } = await (isStatus(path) ? this.kube.insist("PATCH", path, object) : this.kube.put(path, object));
      if (status < 300) this.written.set(path, json);
    };
    const paths = [...wanted.keys()];
    await inParallel(
      paths.filter((path) => !isStatus(path)),
      write,
    );
    await inParallel(paths.filter(isStatus), write);
    await inParallel(
      [...this.written.keys()].filter((path) => !wanted.has(path)),
      async (path) => {
        if (!isStatus(path)) await this.kube.insist("DELETE", path);
        this.written.delete(path);
      },
    );
    this.flushed = wanted;
  }
}
