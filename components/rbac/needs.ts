// The permissions that this run, on this cluster, cannot do without. The access gate checks them.
import { findKuredLock } from "../../cluster/addons/kured";
import { longhornNodes } from "../../cluster/addons/longhorn";
import { daemonSets } from "../../cluster/kube/kinds";
import { ClusterView } from "../../gates/framework/cluster-view";
import { type Permission, permissionsOf } from "../../gates/framework/permissions";
import type { GateChoice } from "../../gates/framework/verdicts";
import type { Settings } from "../framework/settings";
import { operations } from "../operations";
import { kindsInReleasedOrder, rulesInReleasedOrder } from "./released-order";
import { rulesToRead, sumPermissions } from "./sum";

export async function permissionsNeeded(
  view: ClusterView,
  settings: Settings,
  choice: GateChoice,
): Promise<Permission[]> {
  // What cannot be listed is among the needs, and so is reported.
  const [allDaemonSets, storageNodes] = await Promise.all([
    view.list(daemonSets).catch(() => []),
    view.listIfServed(longhornNodes).catch(() => undefined),
  ]);
  const { reads, rules } = await sumPermissions(
    {
      purpose: "run",
      policy: settings,
      kube: view.cluster.kube,
      longhorn: storageNodes?.[0]?.metadata.namespace,
      kured: findKuredLock(allDaemonSets)?.daemonSet.metadata,
      cephToolbox: [],
      openbao: false,
    },
    { ...choice, gates: choice.gates.filter(({ name }) => !choice.settings[name]?.off) },
    [operations[settings.operation]],
  );
  const all = [...rulesToRead(kindsInReleasedOrder(reads)), ...rulesInReleasedOrder(rules)];
  // A wait that may not watch lists again.
  return all.flatMap(permissionsOf).filter(({ verb }) => verb !== "watch");
}
