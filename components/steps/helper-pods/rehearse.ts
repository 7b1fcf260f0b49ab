import { rehearseCreation } from "../../../cluster/kube/dry-run";
import type { Kind } from "../../../cluster/kube/kinds";
import { AccessDenied, Forbidden } from "../../../cluster/util/errors";
import type { ClusterView } from "../../../gates/framework/cluster-view";
import { blockOrWait, couldNotRead, type Finding, type GateContext } from "../../../gates/framework/gate";
import type { Settings } from "../../framework/settings";
import type { Manifest } from "./pods";

interface Helper {
  /** Completes "the cluster would refuse ...". */
  title: string;
  objects: [Kind, Manifest][];
  fix: string;
}

/** Whether the cluster would admit objects of our own. Found out after a drain, that would leave a good node out. */
export async function rehearseHelper(
  { cluster }: ClusterView,
  context: GateContext,
  settings: Settings,
  { title, objects, fix }: Helper,
): Promise<Finding[]> {
  // An admission webhook may have gone with the node that this run is to bring back.
  const unlessExcused = (finding: Finding): Finding[] => [
    context.excused.length > 0 ? { ...finding, verdict: "warn" } : finding,
  ];
  try {
    for (const [kind, manifest] of objects) {
      const { refusal } = await rehearseCreation(cluster.kube, kind, manifest);
      if (!refusal) continue;
      const { cause, message } = refusal;
      if (cause === "no dry runs" || cause === "too early")
        return [{ verdict: "warn", found: `${title} has had no dry run: ${message}` }];
      const found = `the cluster would refuse ${title}: ${message}`;
      if (cause !== "webhook down") return unlessExcused({ verdict: "block", found, fix });
      return unlessExcused({ verdict: blockOrWait(context), found, fix: "Bring that webhook's server back." });
    }
    return [];
  } catch (error) {
    // The access gate lists the missing permissions.
    if (error instanceof AccessDenied && !settings.gates.access?.off) return [];
    if (error instanceof Forbidden)
      return unlessExcused({ verdict: "block", found: `the cluster would refuse ${title}: ${error.message}`, fix });
    return unlessExcused(couldNotRead(`whether the cluster admits ${title}`, error, context));
  }
}
