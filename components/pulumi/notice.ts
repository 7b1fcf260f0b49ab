// Tells the webhook of a blocked update. The stack's state remembers what has been told, so no reason is told twice.
import { createHash } from "node:crypto";
import * as pulumi from "./sdk";
import { blockedMessage } from "../node-hooks/webhook";
import type { NoticeInputs } from "./protocol";
import { NoticeResource } from "./resources";
import { known } from "./values";

export interface Blocked {
  url: string;
  stack: string;
  blockers: string[];
  /** A reason that comes back after a run is news again. */
  lastRun?: number;
}

export async function announceBlocked(
  name: string,
  { url, stack, blockers, lastRun }: Blocked,
  opts: pulumi.CustomResourceOptions & { parent: pulumi.Resource },
): Promise<void> {
  const reasons: NoticeInputs["reasons"] = blockers.map((blocker) => reasonOf(blocker, lastRun));
  const call = pulumi.secret(JSON.stringify({ url, message: blockedMessage(stack, blockers) }));
  const failure = await known(new NoticeResource(name, { reasons, call }, opts).failure);
  if (failure) await pulumi.log.warn(`could not report "blocked": ${failure}`, opts.parent);
}

/** Ages and times move on while the reason stays the same. */
export function reasonOf(blocker: string, lastRun = 0): string {
  const timeless = blocker.replace(/\b\d{4}-\d\d-\d\dT[\d:.]+Z|(?<![\w.-])\d+(\.\d+)? ?(ms|s|m|h|d)\b/g, "");
  return createHash("sha256").update(`${lastRun} ${timeless}`).digest("hex").slice(0, 12);
}
