// The part of the footprint's rights that this run, on this cluster, cannot do without.
import { daemonSets } from "../cluster/kube/kinds";
import { findKuredLock } from "../cluster/kured";
import { longhornNodes } from "../cluster/longhorn";
import type { Permission } from "../gates/access";
import type { Look } from "../gates/look";
import { rightsFor } from "./footprint-rights";
import type { Footprint } from "./footprint-settings";
import type { Settings } from "./settings";

const GATE_OF_GROUP: Record<string, string> = {
  "ceph.rook.io": "ceph",
  "velero.io": "backups",
  "tuppr.home-operations.com": "rivals",
};

export async function permissionsNeeded(look: Look, settings: Settings): Promise<Permission[]> {
  const { operation, gates, stores, namespace } = settings;
  // What cannot be listed is among the needs, and so is reported.
  const [allDaemonSets, storageNodes] = await Promise.all([
    look.list(daemonSets).catch(() => []),
    look.listIfServed(longhornNodes).catch(() => undefined),
  ]);
  const kured = findKuredLock(allDaemonSets)?.daemonSet.metadata;
  const longhorn = storageNodes?.[0]?.metadata.namespace;
  const removes = operation === "replace" || operation === "rebuild";
  const drains = operation !== "kubernetes" && operation !== "defrag" && operation !== "add";
  const repairs = Object.values(stores).some(({ disposition }) => ["migrate", "recreate"].includes(disposition));
  const provesStorage = longhorn !== undefined && (drains || operation === "add");

  const wanted: Footprint = {
    ...{ serviceAccount: "", cephToolbox: [], openbao: false, rights: [] },
    kured: kured && `${kured.namespace}/${kured.name}`,
    longhorn: longhorn ?? "",
    membership: removes,
  };
  // The checks gate says for itself what it may not read.
  const rights = await rightsFor({ ...settings, gates: { ...gates, checks: { off: "-" } } }, wanted, look.cluster.kube);

  function isNeeded({ verb, group, resource, name, namespace: scope }: Permission): boolean {
    // A wait that may not watch lists again.
    if (verb === "watch" || gates[GATE_OF_GROUP[group] ?? ""]?.off) return false;
    if (group === "rbac.authorization.k8s.io" || resource === "serviceaccounts" || resource === "events") return false;
    if (resource === "namespaces") return name === "kube-system";
    if (resource === "pods/eviction") return drains;
    if (verb === "list") return true;
    if (group === "longhorn.io") return longhorn !== undefined;
    if (resource.startsWith("persistentvolume")) return provesStorage;
    if (resource.startsWith("pods") && scope === namespace) return provesStorage || (repairs && drains);
    return true;
  }

  return rights
    .flatMap(({ apiGroups: [group = ""], resources, verbs, resourceNames = [undefined], namespace: scope }) =>
      resources.flatMap((resource) =>
        resourceNames.flatMap((name) => verbs.map((verb) => ({ verb, group, resource, name, namespace: scope }))),
      ),
    )
    .filter(isNeeded);
}
