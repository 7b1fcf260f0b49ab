// What Paceline uses of Pulumi's SDK. Its index also loads the TypeScript compiler and npm, for half a second.
// The module itself and not a copy, since overhead.ts changes it.
// eslint-disable-next-line @typescript-eslint/no-require-imports
import log = require("@pulumi/pulumi/log");
import { allConfig } from "@pulumi/pulumi/runtime/config";
import { isDryRun } from "@pulumi/pulumi/runtime/settings";

export { getOrganization, getProject, getStack } from "@pulumi/pulumi/metadata";
export { type Input, isSecret, jsonStringify, Output, output, secret, unknown, unsecret } from "@pulumi/pulumi/output";
export {
  ComponentResource,
  type ComponentResourceOptions,
  createUrn,
  CustomResource,
  type CustomResourceOptions,
  ProviderResource,
  type Resource,
} from "@pulumi/pulumi/resource";
export { StackReference } from "@pulumi/pulumi/stackReference";

export { log };
export const runtime = { allConfig, isDryRun };
