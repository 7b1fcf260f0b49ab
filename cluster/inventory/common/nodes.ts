import { isIP } from "node:net";
import { z } from "zod";
import type { InventoryNode } from "../../machines/inventory";
import { groupBy } from "../../util/collections";
import { InputError } from "../../util/errors";

export const MAX_NODES = 1000;

export function refuseTooManyNodes(count: number, file: string): void {
  if (count > MAX_NODES) throw new InputError(`${file}: lists more than the limit of 1,000 nodes. Split the file.`);
}

const ADDRESS_HINT = "write an IP address or a host name, with no prefix length, scheme or spaces";

/** Never starts with a dash, so that no program takes it for an option. */
export const address = z
  .string({ error: ADDRESS_HINT })
  .trim()
  .transform((text) => text.replace(/^\[(.*)\]$/, "$1"))
  .pipe(z.string().regex(/^[\w:[][\w.:%\]-]*$/, ADDRESS_HINT));

const SWITCH_HINT = "write true or false";

/** Go's YAML library also takes `yes` and `on`, and a substituted value arrives as text. */
export const flag = z
  .union([z.boolean(), z.stringbool({ truthy: ["true", "yes", "y", "on"], falsy: ["false", "no", "n", "off", ""] })], {
    error: SWITCH_HINT,
  })
  .nullish()
  .transform(Boolean);

/** The part of a host name before its domain. An address gives none, since names are printed. */
export function shortName(host: string): string | undefined {
  return isIP(host) ? undefined : host.split(".")[0]?.toLowerCase();
}

/** Numbers the labels that are shared or that are only a role, and refuses a real name that is used twice. */
export function withDistinctNames(nodes: InventoryNode[], file: string, problems: Problems): InventoryNode[] {
  const byName = groupBy(nodes, (node) => node.name);
  for (const [name, namesakes] of byName) {
    if (namesakes.filter((node) => !node.nameIsLabel).length > 1)
      problems.add(`${file}: more than one node is named ${name}. Give each its own host name.`);
  }
  const lastNumber = new Map<string, number>();
  return nodes.map((node) => {
    const isAmbiguous = node.name === node.role || byName.get(node.name)?.length !== 1;
    if (!node.nameIsLabel || !isAmbiguous) return node;
    let number = (lastNumber.get(node.name) ?? 0) + 1;
    while (byName.has(`${node.name}-${number}`)) number++;
    lastNumber.set(node.name, number);
    return { ...node, name: `${node.name}-${number}` };
  });
}

/** The cluster endpoint's host, unless that is known to be one node's own. */
export function sharedEndpoint(endpoint: unknown, nodes: InventoryNode[]): string[] {
  const host = hostOf(String(endpoint));
  if (!host) return [];
  const isOwn = nodes.some((node) => node.name === host || node.address?.toLowerCase() === host);
  // An unread address may be the endpoint's, and calling that virtual would leave its node with none.
  const mayBeOwn = isIP(host) && nodes.some((node) => node.role === "controlplane" && !node.address);
  return isOwn || mayBeOwn ? [] : [host];
}

function hostOf(url: string): string | undefined {
  return URL.canParse(url) ? address.safeParse(new URL(url).hostname).data : undefined;
}

/** talhelper, topf and Ansible skip such a key in silence, so what the user meant and what they get differ. */
export function miscasedKeys(keys: string[], known: string[]): string[] {
  return keys.flatMap((key) => {
    const meant = known.find((name) => name !== key && name.toLowerCase() === key.toLowerCase());
    return meant ? [`${key} has no effect in this letter case. Write ${meant}, or remove it.`] : [];
  });
}

/** Collects the errors in a file, so that the user sees them all in one run. */
export class Problems {
  private readonly found = new Set<string>();

  add(problem: string): void {
    this.found.add(problem);
  }

  attempt<Result>(read: () => Result): Result | undefined {
    try {
      return read();
    } catch (error) {
      if (!(error instanceof InputError)) throw error;
      error.problems.forEach((problem) => this.add(problem));
      return undefined;
    }
  }

  throwIfAny(): void {
    if (this.found.size > 0) throw new InputError(...[...this.found].slice(0, MAX_NODES));
  }
}

/** For what the cluster can supply, or what only some operations use. */
export function ifReadable<Result>(read: () => Result): Result | undefined {
  return new Problems().attempt(read);
}
