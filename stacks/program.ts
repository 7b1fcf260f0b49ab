// The Pulumi program: one Roll, configured by the stack.
import { setFlagsFromString } from "node:v8";
import * as pulumi from "@pulumi/pulumi";
import { z } from "zod";
import { type RunRecord, runRecord } from "../components/record";
import { Roll } from "./roll";

// By default V8 lets the heap grow to four times what is live, which doubles the memory of a large preview.
setFlagsFromString("--heap-growing-percent=50");

const roll = new Roll("roll");

let previous: pulumi.StackReference | undefined;

async function previousOutput(name: string): Promise<unknown[]> {
  previous ??= new pulumi.StackReference(`${pulumi.getOrganization()}/${pulumi.getProject()}/${pulumi.getStack()}`);
  const details = await previous.getOutputDetails(name);
  return z.array(z.unknown()).parse(details.value ?? details.secretValue ?? []);
}

/** A run that could not read its cluster, or write to it, must not cost the evidence that only the stack has. */
async function withWhatOnlyTheStackHas(journalled: RunRecord[] | undefined): Promise<unknown[]> {
  if (!journalled) return previousOutput("runs");
  // Adoption marks a run as interrupted, but only the run itself gives the time at which it finished.
  if (journalled.every(({ finishedAt }) => finishedAt)) return journalled;
  const closed = (await previousOutput("runs")).flatMap((run) => runRecord.safeParse(run).data ?? []);
  return journalled.map((run) =>
    run.finishedAt
      ? run
      : (closed.find(({ startedAt, finishedAt }) => startedAt === run.startedAt && finishedAt) ?? run),
  );
}

export const status = roll.status;
export const blockers = roll.blockers;
export const runs = roll.runs.apply(withWhatOnlyTheStackHas);
export const stateBoundary = roll.stateBoundary.apply(async (rows) => rows ?? previousOutput("stateBoundary"));
