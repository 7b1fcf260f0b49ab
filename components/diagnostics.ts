// What a preview or an update reports before its first step.
import * as pulumi from "./pulumi/sdk";
import { describeFinding, findingsWith } from "../gates/framework/verdicts";
import type { RollJob } from "./job";
import type { Holder } from "./lock/lease";
import { NodeComponents } from "./node";
import { describeGroup, groupFindings } from "./plan/grouping";
import type { Plan } from "./plan/plan";
import { failUpdate } from "./pulumi/exit";

/** A blocker goes under its node, unless several share it. */
export async function logFindings(
  { results }: Plan,
  parent: pulumi.Resource,
  components: NodeComponents,
): Promise<void> {
  for (const group of groupFindings(findingsWith("block", results))) {
    const [node, other] = group.nodes;
    if (node && !other) await pulumi.log.error(group.text, components.of(node));
    else await pulumi.log.error(describeGroup(group), parent);
  }
  const warnings = [...findingsWith("wait", results), ...findingsWith("warn", results)];
  for (const group of groupFindings(warnings)) await pulumi.log.warn(describeGroup(group), parent);
}

export async function blockOtherCluster(
  { plan, parent, settings }: RollJob,
  recorded: string,
): Promise<string | undefined> {
  if (recorded === "" || recorded === plan.cluster || settings.clusterId === plan.cluster) return undefined;
  const found = `this stack is for the cluster ${recorded}, but the kubeconfig leads to a different cluster`;
  const fix = `Choose the right context. If the cluster was rebuilt:\npulumi config set paceline:clusterId ${plan.cluster}`;
  await pulumi.log.error(describeFinding({ gate: "identity", found, fix }), parent);
  failUpdate();
  return `cluster: identity: ${found}`;
}

export async function warnOfSameNameHolder(
  holder: Holder,
  stackId: pulumi.Output<string>,
  parent: pulumi.Resource,
): Promise<void> {
  let isOurs = false;
  // Unlike `apply`, `isSecret` also settles for the ID of a new stack, which a preview does not know.
  await pulumi.isSecret(stackId.apply((id) => (isOurs = id === holder.stackId)));
  const outlook = isOurs
    ? "that is this stack, so it is taken over"
    : "that is another stack of the same name. If its run lives this one stops, and otherwise waits for the Lease to expire";
  await pulumi.log.warn(`lock: the Lease is held by ${holder.description}; ${outlook}`, parent);
}
