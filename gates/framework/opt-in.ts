// Permissions that the footprint's account has only when a key asks for them. Without one a gate warns, and names the key.
import { isAllowed } from "../../cluster/kube/reviews";
import { recently } from "./cache";
import type { ClusterView } from "./cluster-view";
import type { Finding } from "./gate";
import { EVERYTHING, type OptIn, permissionsOf, type Rule } from "./permissions";

/** The first answer stands for the whole run, since an API server that has just restarted refuses everything. */
export async function mayUse({ cluster: { kube } }: ClusterView, rules: Rule[]): Promise<boolean> {
  const allows = (permission: Parameters<typeof isAllowed>[1]): Promise<boolean> =>
    recently(kube, { topic: JSON.stringify(permission), now: kube.now(), reuseMs: Infinity }, () =>
      isAllowed(kube, permission),
    );
  const paths = rules.flatMap(({ nonResourceURLs = [] }) => nonResourceURLs.map((path) => ({ verb: "get", path })));
  const needs = (await allows(EVERYTHING)) ? paths : [...paths, ...rules.flatMap(permissionsOf)];
  return (await Promise.all(needs.filter(({ verb }) => verb !== "watch").map(allows))).every(Boolean);
}

/** `unchecked` completes "these credentials may not ...". */
export function lacksOptIn(key: keyof OptIn, unchecked: string, value = "true"): Finding {
  return {
    verdict: "warn",
    found: `these credentials may not ${unchecked}`,
    fix: `For the footprint's account, set paceline:footprint: { ${key}: ${value} }`,
  };
}
