import { z } from "zod";
import { type ItemOf, kind } from "../kube/kinds";

export const databaseBackups = kind("postgresql.cnpg.io/v1", "backups", {
  status: z
    .object({
      phase: z.string().default("pending"),
      startedAt: z.string().nullish(),
      instanceID: z.object({ podName: z.string().optional() }).nullish(),
    })
    .prefault({}),
});
export type DatabaseBackup = ItemOf<typeof databaseBackups>;
