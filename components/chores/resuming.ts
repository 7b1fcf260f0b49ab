import { unfinishedAttempts } from "../record";
import type { Run } from "../step";

/** The nodes whose interrupted attempts this run will take over, with whatever was put in place for them. */
export function resumingNodes(run: Run): string[] {
  const unfinished = unfinishedAttempts(run.history);
  return run.work.map(({ node }) => node).filter((node) => unfinished.has(node));
}
