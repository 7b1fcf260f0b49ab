import { pods } from "../../../cluster/kube/kinds";
import type { ClusterView } from "../../../gates/framework/cluster-view";
import type { Finding, GateContext } from "../../../gates/framework/gate";
import type { StoreReport } from "../../../gates/stores/common/store";
import type { Settings } from "../../framework/settings";
import { podFor } from "../helper-pods/pods";
import { rehearseHelper } from "../helper-pods/rehearse";
import { PULL_TASK } from "./stores";

/** Repair pods differ only in their script and their paths, so one stands for all. */
export async function judgeRepairPods(
  view: ClusterView,
  context: GateContext,
  settings: Settings,
  reports: StoreReport[],
): Promise<Finding[]> {
  const node = reports.find(({ migration }) => migration)?.node;
  if (node === undefined || settings.gates.stores?.off) return [];
  return rehearseHelper(view, context, settings, {
    title: "the pod that repairs a node's state",
    objects: [[pods, podFor({ settings }, { ...PULL_TASK, node })]],
    fix: "Set paceline:namespace to one that exists and admits it. Repair pods need hostPath volumes.",
  });
}
