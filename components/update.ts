// One preview or update of a Roll, from its config to its last words.
import { describeError, InputError } from "../cluster/util/errors";
import { connectionConfigOf, connectWith, imageOverrideOf, requireKnownNodes } from "./config/connection";
import { configInForce } from "./config/parse";
import { fromPulumiConfig } from "./config/pulumi-config";
import { describeOnce, mergeKeys, readOnce } from "./framework/once";
import type { RollJob } from "./job";
import { webhookConfig } from "./node-hooks/webhook";
import { describeEnding } from "./outcome";
import { runsIn } from "./outputs";
import type { BoundaryRow } from "./plan/plan";
import { saveSummary } from "./plan/summary";
import { planUpdate } from "./plan/update";
import { failUpdate } from "./pulumi/exit";
import { limitHeapGrowth } from "./pulumi/heap";
import { announceBlocked } from "./pulumi/notice";
import * as pulumi from "./pulumi/sdk";
import { roll, type RollResult } from "./register";

export type Result = RollResult & { stateBoundary?: BoundaryRow[]; summary?: string };

interface Request extends Pick<RollJob, "name" | "parent" | "provider"> {
  args: Record<string, unknown>;
  /** The `runs` output of the last update. */
  earlierRuns: Promise<unknown[]>;
}

export async function update(request: Request): Promise<Result> {
  const { name, args, parent, provider } = request;
  const result = await planAndRoll(request).catch((error: unknown) => refuse(request, error));
  const { status, blockers, runs } = result;
  if (status !== "succeeded") failUpdate();
  const isPreview = pulumi.runtime.isDryRun();
  const url = blockers.length > 0 && !isPreview && webhookOf(args);
  if (url) {
    const blocked = { url, stack: stackName(), blockers, lastRun: runs?.at(-1)?.number };
    await announceBlocked(name, blocked, { parent, provider });
  }
  const summary = describeEnding(result);
  if (status !== "succeeded") await pulumi.log.error(summary);
  else if (!isPreview) await pulumi.log.info(summary);
  return { ...result, summary: summary.replace("\n", " ") };
}

/** For an update that could not be planned. */
async function refuse({ name: roll, parent }: Request, error: unknown): Promise<Result> {
  const isBadInput = error instanceof InputError;
  const blockers = isBadInput ? error.problems : [describeError(error)];
  for (const blocker of blockers) await pulumi.log.error(blocker, parent);
  const findings = blockers.map((found) => ({ gate: "plan", found }));
  saveSummary(() => ({ roll, state: "blocked", isBadInput, hops: [], blockers: findings, warnings: [], text: "" }));
  return { status: "failed", blockers };
}

async function planAndRoll({ name, args, parent, provider, earlierRuns }: Request): Promise<Result> {
  const { config, settings } = configInForce(lastingConfig(args));
  const connection = connectionConfigOf(settings);
  const stack = stackName();
  const stackRuns = runsIn(await earlierRuns);
  const cluster = await connectWith(settings, connection);
  const { inventory } = cluster;
  limitHeapGrowth(cluster.members.length);
  try {
    if (!inventory) requireKnownNodes("images", Object.keys(settings.images ?? {}), cluster.members);
    const { plan, hops, returning } = await planUpdate(cluster, settings, stack, imageOverrideOf(settings), stackRuns);
    const result = await roll({
      name,
      parent,
      provider,
      cluster,
      settings,
      plan,
      hops,
      returning,
      stackRuns,
      // The work has each node's own machine config, and the steps need no other.
      given: {
        config: { ...config, inventory: undefined },
        inventory,
        fallback: connection.fallback,
        stack,
        once: describeOnce(),
      },
    });
    return { ...result, stateBoundary: plan.stateBoundary };
  } finally {
    cluster.close();
  }
}

const stackName = (): string => `${pulumi.getProject()}/${pulumi.getStack()}`;

function lastingConfig(args: Record<string, unknown>): Record<string, unknown> {
  return { ...fromPulumiConfig(pulumi.runtime.allConfig()), ...args };
}

/** Even a config with a mistake in another key has its webhook. */
function webhookOf(args: Record<string, unknown>): string | undefined {
  try {
    return webhookConfig.webhook.parse(mergeKeys(lastingConfig(args), readOnce()).webhook);
  } catch {
    return undefined;
  }
}
