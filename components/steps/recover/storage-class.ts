// Which class a trial volume on a node should come from, if any.
import { longhornNodes, wasDownBefore } from "../../../cluster/addons/longhorn";
import { controllerOf, csiNodes, isReady, pods, type StorageClass, storageClasses } from "../../../cluster/kube/kinds";
import { InputError } from "../../../cluster/util/errors";
import { suggestion } from "../../../cluster/util/text";
import { ClusterView } from "../../../gates/framework/cluster-view";
import type { Policy } from "../../../gates/framework/config";
import type { Run } from "../../framework/step";
import { glance } from "../../framework/waiting";

const LONGHORN = "driver.longhorn.io";

// With any of these, a new volume needs more than a node that works, or does not go through iSCSI.
const SPECIAL =
  /^(backingImage|fromBackup|dataSource|diskSelector|nodeSelector|encrypted=true|dataEngine=v2|dataLocality=strict)/;

export async function chooseClass(view: ClusterView, { stores }: Policy): Promise<StorageClass | undefined> {
  const classes = (await view.listIfServed(storageClasses)) ?? [];
  const wanted = stores.iscsi.storageClass;
  if (wanted) {
    const found = classes.find(({ metadata }) => metadata.name === wanted);
    if (found) return found;
    const hint = suggestion(
      wanted,
      classes.map(({ metadata }) => metadata.name),
    );
    throw new InputError(`stores.iscsi.storageClass: the cluster has no storage class "${wanted}".${hint}`);
  }
  const plain = classes.filter(({ metadata, provisioner, parameters }) => {
    const isSpecial = Object.entries(parameters).some(([key, value]) => value && SPECIAL.test(`${key}=${value}`));
    // Longhorn makes the static class by itself, for restored volumes, so it says nothing of what the cluster can provision.
    return provisioner === LONGHORN && !isSpecial && metadata.name !== "longhorn-static";
  });
  return plain.find(({ metadata }) => metadata.name === "longhorn") ?? plain[0];
}

/** Storage drivers often stay off control-plane nodes. */
export async function driverRunsOn(
  run: Run,
  { provisioner }: StorageClass,
  node: string,
  leftAt?: Date,
): Promise<boolean> {
  if (provisioner === LONGHORN) {
    const isMember = async (view: ClusterView): Promise<boolean | undefined> =>
      (await view.listIfServed(longhornNodes))?.some(
        (member) => member.metadata.name === node && !wasDownBefore(member, leftAt),
      );
    const found = (await glance(run, isMember)) || (await run.retry(() => isMember(new ClusterView(run.cluster))));
    if (found !== undefined) return found;
  }
  let runs = true;
  await run.until(run.settings.timeouts.boot, async (view) => {
    const hosts = (await view.list(csiNodes)).filter(({ spec }) =>
      spec.drivers?.some(({ name }) => name === provisioner),
    );
    // A provisioner that no node registers is not a CSI driver.
    runs = hosts.length === 0 || hosts.some(({ metadata }) => metadata.name === node);
    if (runs) return undefined;
    // After a reboot, a driver registers only once its pod has started.
    const daemons = (await view.list(pods)).filter(
      (pod) => pod.spec.nodeName === node && controllerOf(pod)?.kind === "DaemonSet",
    );
    return daemons.every(isReady) ? undefined : `${provisioner} to register on ${node}`;
  });
  return runs;
}
