import { createHash } from "node:crypto";

/** The same seed gives the same draws. */
export class Dice {
  private draws = 0;

  constructor(readonly seed: number | string) {}

  draw(below: number): number {
    return createHash("sha256").update(`${this.seed} ${this.draws++}`).digest().readUInt32BE() % below;
  }

  pick<Item>(items: Item[]): Item {
    return items[this.draw(items.length)];
  }

  oneIn(count: number): boolean {
    return this.draw(count) === 0;
  }

  /** Up to `count` of the items, in any order. */
  some<Item>(items: Item[], count: number): Item[] {
    const rest = [...items];
    return Array.from({ length: Math.min(count, items.length) }, () => rest.splice(this.draw(rest.length), 1)[0]);
  }
}
