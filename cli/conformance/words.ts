// All that the table can say. No method takes text from the cluster into it, so there is nothing to filter out.
import type { Kind } from "../../cluster/kube/kinds";

const RELEASE = /^v?(\d{1,5}\.\d{1,3}\.\d{1,3}(?:-(?:alpha|beta|rc)\.\d{1,2})?)($|[-+])/;

export class Words {
  private constructor(private readonly text: string) {}

  /** Text that is written in the source, with numbers and other words in it. */
  static say(this: void, parts: TemplateStringsArray, ...values: (number | Words)[]): Words {
    return new Words(String.raw({ raw: parts }, ...values));
  }

  static list(items: Words[]): Words {
    return new Words(items.join(", "));
  }

  /** Only the release's numbers, since the rest may name whoever built it. */
  static version(text: string): Words {
    const [, release, rest] = RELEASE.exec(text) ?? [];
    return new Words(release ? `v${release}${rest ? " (own build)" : ""}` : "not a version");
  }

  /** Such as `spec.disks.*.tags`. What is not a field of one of our schemas is an index or a map's key. */
  static field(path: PropertyKey[], ours: ReadonlySet<PropertyKey>): Words {
    return new Words(path.map((part) => (ours.has(part) ? String(part) : "*")).join(".") || "the top level");
  }

  /** `kind` is one that Paceline's source declares. */
  static plural(kind: Pick<Kind, "plural">): Words {
    return new Words(kind.plural);
  }

  /** The first of our own phrases that the text holds. */
  static among(text: string, ours: readonly string[]): Words | undefined {
    const found = ours.find((phrase) => text.includes(phrase));
    return found === undefined ? undefined : new Words(found);
  }

  toString(): string {
    return this.text;
  }
}

export const { say } = Words;

export function counted(count: number, noun: Words): Words {
  return count === 1 ? say`1 ${noun}` : say`${count} ${noun}s`;
}
