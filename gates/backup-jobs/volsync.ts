import { isMover, type Replication, replicationDestinations, replicationSources } from "../../cluster/addons/volsync";
import { controllerOf, isTrue, nameOf } from "../../cluster/kube/kinds";
import { groupBy } from "../../cluster/util/collections";
import { backupJobsGate, type Job } from "./jobs";

export const volsyncGate = backupJobsGate({
  name: "volsyncMovers",
  key: "volsync",
  product: "VolSync",
  kinds: [replicationSources, replicationDestinations],

  async inProgress(view, pods) {
    const movers = groupBy(pods.filter(isMover), ({ metadata }) => metadata.namespace);
    const jobsOf = (kind: "Source" | "Destination", all: Replication[] = []): Job[] =>
      all
        .filter(({ spec, status }) => !spec.paused && isTrue(status.conditions, "Synchronizing"))
        .map((replication) => {
          const { metadata, spec, status } = replication;
          const isListening = kind === "Destination" && !!(spec.rsync ?? spec.rsyncTLS);
          // A long name is hashed in its Job's, and then any mover of the namespace may be this one's.
          const nearby = movers.get(metadata.namespace ?? "") ?? [];
          const own = nearby.filter((pod) => controllerOf(pod)?.name.endsWith(`-${metadata.name}`));
          return {
            found: `VolSync Replication${kind} ${nameOf(replication)} is synchronizing`,
            startedAt: status.lastSyncStartTime,
            pods: own.length > 0 ? own : nearby,
            isEndless: isListening || !(spec.trigger?.schedule || spec.trigger?.manual),
          };
        });
    return [
      ...jobsOf("Source", await view.list(replicationSources)),
      ...jobsOf("Destination", await view.listIfServed(replicationDestinations)),
    ];
  },
});
