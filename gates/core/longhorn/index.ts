import { z } from "zod";
import { duration } from "../../../cluster/values";
import type { Gate } from "../../gate";
import { takesDown } from "../turn";
import { judgeStorageNodes, judgeVolumes } from "./health";
import { judgePlacement, judgeSettings } from "./placement";
import { judgeLosses, judgeRemovals } from "./removal";
import { readStorage, type Storage } from "./storage";

const options = z.object({
  minReplicas: z.number().int().min(1).default(1).describe("How many other nodes must hold a usable replica."),
  downtime: duration.prefault("10m").describe("How long a node may be away, for the warning about full rebuilds."),
});

export const longhorn: Gate<Storage, z.infer<typeof options>> = {
  name: "longhorn",
  // Not on return: Longhorn rebuilds nothing on a node that is still cordoned.
  phases: ["pre", "post"],
  guardsReboot: true,
  settles: true,
  options,

  read: readStorage,

  judge(storage, turn, { minReplicas, downtime }) {
    // Defragmenting touches no volume, and while etcd is full Longhorn cannot report.
    if (turn.operation === "defrag") return [];
    const isPreview = takesDown(turn) && turn.survey;
    return [
      ...(takesDown(turn) ? judgeRemovals(storage, turn, minReplicas) : []),
      ...judgeStorageNodes(storage, turn),
      ...judgeVolumes(storage, turn),
      ...(isPreview
        ? [...judgeLosses(storage, turn), ...judgePlacement(storage, turn), ...judgeSettings(storage, downtime)]
        : []),
    ];
  },
};
