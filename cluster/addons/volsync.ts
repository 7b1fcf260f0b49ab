import { z } from "zod";
import { conditions, type ItemOf, kind, type Pod } from "../kube/kinds";

const VOLSYNC = "volsync.backube/v1alpha1";
const present = z.object({}).nullish();

const shape = {
  spec: z
    .object({
      paused: z.boolean().optional(),
      trigger: z.object({ schedule: z.string().nullish(), manual: z.string().optional() }).nullish(),
      rsync: present,
      rsyncTLS: present,
    })
    .prefault({}),
  status: z.object({ conditions, lastSyncStartTime: z.string().nullish() }).prefault({}),
};

export const replicationSources = kind(VOLSYNC, "replicationsources", shape);
export const replicationDestinations = kind(VOLSYNC, "replicationdestinations", shape);
export type Replication = ItemOf<typeof replicationSources>;

export function isMover({ metadata }: Pod): boolean {
  return metadata.labels["app.kubernetes.io/created-by"] === "volsync";
}
