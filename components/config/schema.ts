// The whole config, as the sum of what each gate, operation and step declares.
import { z } from "zod";
import { inventorySource } from "../../cluster/inventory";
import { imageOverride, imageOverrides } from "../../cluster/inventory/common/images";
import { projectPath } from "../../cluster/util/paths";
import { gatesConfig } from "../../gates";
import { runConfig, type Settings } from "../framework/settings";
import { windowsConfig } from "../framework/windows";
import { taintsConfig } from "../node-hooks/taints";
import { webhookConfig } from "../node-hooks/webhook";
import { operationsConfig } from "../operations";
import { rbacConfig } from "../rbac/config";
import { helperPodsConfig } from "../steps/helper-pods/config";
import { installConfig } from "../steps/install/config";
import { snapshotConfig } from "../steps/snapshot";

/** Everything in the stack's config that a step needs. */
export const settings = z.object({
  ...runConfig,
  ...gatesConfig,
  ...operationsConfig,
  ...windowsConfig,
  ...snapshotConfig,
  ...installConfig,
  ...helperPodsConfig,
  ...taintsConfig,
  ...webhookConfig,
  ...rbacConfig,
}) satisfies z.ZodType<Settings>;

export const stackConfig = settings
  .extend({
    inventory: inventorySource
      .optional()
      .describe("Your own list of nodes. By default the cluster's, each keeping its schematic."),
    image: imageOverride
      .optional()
      .describe("With no inventory: a schematic ID, or an installer image without its tag, for every node."),
    schematic: projectPath.optional().describe("With no inventory: the path of a schematic file, for every node."),
    images: imageOverrides.optional(),
    addresses: projectPath
      .optional()
      .describe("The path of a private YAML file that maps node names to addresses, as a last resort."),
  })
  .strict();
export type StackConfig = z.output<typeof stackConfig>;
