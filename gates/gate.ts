import { z } from "zod";
import { AccessDenied, describeError, InputError } from "../cluster/errors";
import type { Role, Target } from "../cluster/machine";
import type { Look } from "./look";
import type { Policy } from "./policy";

export const operationName = z.enum([
  "upgrade",
  "rollback",
  "reboot",
  "kubernetes",
  "defrag",
  "add",
  "replace",
  "rebuild",
]);
export type OperationName = z.infer<typeof operationName>;

/** Before the cordon; back from the reboot but still cordoned; after the uncordon. */
export const phase = z.enum(["pre", "return", "post"]);
export type Phase = z.infer<typeof phase>;

/** A gate that finds nothing has passed. */
export const finding = z.object({
  /** `wait` is for what should clear by itself. In a preview it only warns. */
  verdict: z.enum(["warn", "wait", "block"]),
  /** The node under which to list it. Absent when it concerns the whole cluster. */
  node: z.string().optional(),
  /** Names the object, and what was found. */
  found: z.string(),
  /** What the operator should do. Every block has one. */
  fix: z.string().optional(),
  /** On a wait for work that can be measured. Each new high of `done` starts the wait's time again. */
  progress: z.object({ of: z.string(), done: z.number() }).optional(),
});
export type Finding = z.infer<typeof finding>;

/** A node that is to be, or has just been, worked on. */
export interface Subject {
  name: string;
  role: Role;
  /** Absent when the operation keeps the image. */
  target?: Target;
  /** From the return phase on: its boot ID before the reboot. `paceline gate` may not know it. */
  bootIdBefore?: string;
  /** From the return phase on: the version that a rollback would restore. */
  versionBefore?: string;
  /** From the return phase on: when it was first taken out of service, by the cluster's clock. */
  leftAt?: Date;
  /** From the return phase on: when it came back, by the cluster's clock. */
  returnedAt?: Date;
}

/** The question put to the gates. */
export interface Turn {
  operation: OperationName;
  phase: Phase;
  /** True for the single look of a preview or of `paceline gate`. False in a roll, where a wait is waited out. */
  survey: boolean;
  /** In a survey, every node with work due, each to be judged as if it were next. In a roll, one. */
  subjects: Subject[];
  /**
   * Subjects whose own trouble is what the run is there to end: an unfinished attempt, a rollback, a dead node.
   * What their absence causes blocks nobody in this turn; what would endanger anything else still does.
   */
  excused: string[];
  /** The subject is cordoned, and pods are about to be evicted from it. */
  isDraining?: boolean;
  policy: Policy;
  /** By the cluster's clock. */
  now: Date;
}

/** A check of the cluster. Users add their own as modules whose default export is one. */
export interface Gate<Facts = unknown, Options = unknown> {
  /** Also its key under `gates` in the stack's config. */
  name: string;
  phases: Phase[];
  /** Asked again before the cordon, and with the node excused before its storage is evicted and before it goes down. */
  guardsReboot?: boolean;
  /** Asked again before the cordon, and before each round of evictions. */
  guardsDrain?: boolean;
  /** What it vouches for must stay well for `timeouts.settle` before the next node starts. */
  settles?: boolean;
  /** Its settings, beside `off`. Every key has a default and a description. */
  options?: z.ZodObject & z.ZodType<Options>;
  /** How long its settings ask that it be waited for, in milliseconds, where that is more than `timeouts.recover`. */
  patience?(options: Options): number;
  /** Only reads. Undefined means that the cluster does not run what this gate is about. An error is never a pass. */
  read(look: Look, turn: Turn, options: Options): Promise<Facts | undefined>;
  /** A pure function. */
  judge(facts: Facts, turn: Turn, options: Options): Finding[];
}

/** For trouble that may or may not clear: a roll does not start with it, but waits for it once under way. */
export function holdUp(turn: Turn): "block" | "wait" {
  return turn.survey ? "block" : "wait";
}

export function couldNotRead(what: string, error: unknown, turn: Turn, node?: string): Finding {
  const isLasting = error instanceof AccessDenied || error instanceof InputError;
  return {
    verdict: isLasting ? "block" : holdUp(turn),
    node,
    found: `could not read ${what}: ${describeError(error)}`,
    fix: isLasting ? undefined : "Restore access to it, then run again.",
  };
}
