import { once } from "node:events";

/** A log that lives in a node's memory: its events, or its kernel's messages. */
export class Feed<Item> {
  items: Item[] = [];
  private readonly followers = new Set<(item: Item) => void>();

  add(item: Item): void {
    this.items.push(item);
    for (const follower of this.followers) follower(item);
  }

  async follow(follower: (item: Item) => void, signal: AbortSignal): Promise<void> {
    this.followers.add(follower);
    if (!signal.aborted) await once(signal, "abort");
    this.followers.delete(follower);
  }
}
