// The Pulumi program: one Roll, configured by the stack.
import * as pulumi from "@pulumi/pulumi";
import { Roll } from "./roll";

const roll = new Roll("roll");

let earlier: pulumi.StackReference | undefined;

/** A run that could not read its cluster leaves the evidence of earlier runs in place. */
function orAsBefore<Value>(name: string, output: pulumi.Output<Value | undefined>): pulumi.Output<unknown> {
  return output.apply(async (value): Promise<unknown> => {
    if (value !== undefined) return value;
    earlier ??= new pulumi.StackReference(`${pulumi.getOrganization()}/${pulumi.getProject()}/${pulumi.getStack()}`);
    const details = await earlier.getOutputDetails(name);
    return details.value ?? details.secretValue ?? [];
  });
}

export const status = roll.status;
export const blockers = roll.blockers;
export const runs = orAsBefore("runs", roll.runs);
export const stateBoundary = orAsBefore("stateBoundary", roll.stateBoundary);
