// The Pulumi program: one Roll, configured by the stack.
import { setFlagsFromString } from "node:v8";
import { EarlierOutputs } from "../components/pulumi/earlier-outputs";
import { Roll } from "./roll";

// By default V8 lets the heap grow to four times what is live, which doubles the memory of a large preview.
setFlagsFromString("--heap-growing-percent=50");

const roll = new Roll("roll");

let earlier: EarlierOutputs | undefined;

/** A run that could not read its cluster must not cost the evidence that the stack has. */
function orEarlier(name: string): (rows: unknown[] | undefined) => Promise<unknown[]> {
  return async (rows) => rows ?? (earlier ??= new EarlierOutputs("outputs")).list(name);
}

export const status = roll.status;
export const blockers = roll.blockers;
export const runs = roll.runs.apply(orEarlier("runs"));
export const stateBoundary = roll.stateBoundary.apply(orEarlier("stateBoundary"));
