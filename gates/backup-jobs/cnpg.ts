import { databaseBackups } from "../../cluster/addons/cnpg";
import { nameOf } from "../../cluster/kube/kinds";
import { groupBy } from "../../cluster/util/collections";
import { backupJobsGate } from "./jobs";

const IN_PROGRESS = ["pending", "started", "running", "finalizing"];

export const cnpgBackupsGate = backupJobsGate({
  name: "cnpgBackups",
  key: "cnpg",
  product: "CloudNativePG",
  kinds: [databaseBackups],

  async inProgress(view, pods) {
    const running = (await view.list(databaseBackups)).filter(({ status }) => IN_PROGRESS.includes(status.phase));
    const byName = groupBy(running.length > 0 ? pods : [], nameOf);
    return running.map((backup) => ({
      found: `CloudNativePG backup ${nameOf(backup)} is ${backup.status.phase}`,
      startedAt: backup.status.startedAt ?? backup.metadata.creationTimestamp,
      pods: byName.get(`${backup.metadata.namespace}/${backup.status.instanceID?.podName}`) ?? [],
    }));
  },
});
