// The Pulumi program: one Roll, configured by the stack.
import { EarlierOutputs } from "../components/pulumi/earlier-outputs";
import { Roll } from "../components/roll";

// The SDK formats thousands of stack traces, each through its source maps. Nothing in this program needs those.
Reflect.set(Error, "prepareStackTrace", undefined);

const roll = new Roll("roll");

let earlier: EarlierOutputs | undefined;

/** A run that could not read its cluster must not cost the evidence that the stack has. */
function orEarlier(name: string): (rows: unknown[] | undefined) => Promise<unknown[]> {
  return async (rows) => rows ?? (earlier ??= new EarlierOutputs("outputs")).list(name);
}

export const status = roll.status;
export const blockers = roll.blockers;
export const summary = roll.summary;
export const runs = roll.runs.apply(orEarlier("runs"));
export const stateBoundary = roll.stateBoundary.apply(orEarlier("stateBoundary"));
