// How often a roll moves each of the workloads' pods.
import type { Pod } from "../lab/context";

/** A pod that is moved comes back under another UID, and perhaps the same name. */
export class Moves {
  private readonly seen = new Set<string>();
  readonly pods: number;

  constructor(before: Pod[]) {
    for (const pod of before) this.see(pod);
    this.pods = this.seen.size;
  }

  see({ metadata }: Pod): void {
    const isWorkload = metadata.ownerReferences?.some(({ kind }) => kind === "ReplicaSet" || kind === "StatefulSet");
    if (isWorkload && metadata.namespace === "default") this.seen.add(metadata.uid);
  }

  get count(): number {
    return this.seen.size - this.pods;
  }
}
