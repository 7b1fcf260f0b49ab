import * as pulumi from "./pulumi/sdk";
import type { Cluster } from "../cluster/machines/cluster";
import type { Settings } from "./framework/settings";
import type { UpdatePlan } from "./plan/hops";
import type { RunRecord } from "./record/schema";
import type { RunSpec } from "./run/spec";

export interface RollJob extends UpdatePlan {
  name: string;
  parent: pulumi.Resource;
  provider: pulumi.ProviderResource;
  cluster: Cluster;
  settings: Settings;
  /** The `runs` output of the last update. */
  stackRuns: RunRecord[];
  /** The part of the provider's spec that the plan does not hold. */
  given: Pick<RunSpec, "config" | "inventory" | "fallback" | "stack" | "once">;
}
