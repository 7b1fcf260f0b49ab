import type { MachineFacts, Target } from "../../../cluster/machines/machine";
import type { Finding } from "../../../gates/framework/gate";
import type { PlanContext } from "../../framework/step";
import { unbootedVersion } from "../../steps/install/boot-slots";

export interface NextImage {
  target?: Target;
  /** Such as `perhaps into v1.13.9`. */
  summary: string;
  warning: Finding;
}

/** Undefined if the node will boot what it runs. `cause` is what makes it boot, such as `a reboot`. */
export async function imageAtNextBoot(
  { view, history }: PlanContext,
  node: string,
  facts: MachineFacts,
  cause: string,
): Promise<NextImage | undefined> {
  const next = await view.cluster.machine(node).nextBoot(facts);
  const version = next ? next.version : unbootedVersion(history, node, facts);
  if (!(next ? next.switches : version)) return undefined;
  const image = version ?? "another image";
  const found = `${cause} ${next ? "would" : "may"} also switch it from ${facts.version} to ${image}`;
  return {
    target: version ? { version } : undefined,
    summary: `${next ? "" : "perhaps "}into ${image}`,
    warning: { verdict: "warn", node, found },
  };
}
