// Whether the trial volume could be made at all. Found out after a reboot, that would stop the roll at a good node.
import { LONGHORN_DRIVER } from "../../../cluster/addons/longhorn";
import { pods, pvcs, type StorageClass } from "../../../cluster/kube/kinds";
import { AccessDenied, InputError } from "../../../cluster/util/errors";
import type { ClusterView } from "../../../gates/framework/cluster-view";
import { couldNotRead, type Finding, type GateContext } from "../../../gates/framework/gate";
import { traitsOf } from "../../../gates/framework/operations";
import { whyNoNewVolume } from "../../../gates/longhorn/new-volume";
import type { Settings } from "../../framework/settings";
import { type Manifest, podFor } from "../helper-pods/pods";
import { rehearseHelper } from "../helper-pods/rehearse";
import { pvcFor, TRIAL_BYTES } from "./pvcs";
import { chooseClass } from "./storage-class";

export const OR_SKIP_TRIAL = "or give a reason to do without it in paceline:stores.iscsi.skipTrial";

export async function judgeTrial(view: ClusterView, context: GateContext, settings: Settings): Promise<Finding[]> {
  const [first] = context.subjects;
  const { skipTrial, storageClass: named } = settings.stores.iscsi;
  const isDue = first && traitsOf(context).returnsNode && !skipTrial;
  if (!isDue && !named) return [];
  try {
    const storageClass = await chooseClass(view, settings);
    if (!isDue || !storageClass) return [];
    const obstacle = await whyUnschedulable(view, context, storageClass);
    if (obstacle) return [{ verdict: "warn", found: `no trial volume will prove that storage attaches: ${obstacle}` }];
    const pvc = pvcFor({ settings }, storageClass, first.name);
    return await rehearseHelper(view, context, settings, {
      title: "the trial volume that follows each reboot",
      objects: [
        [pvcs, pvc],
        [pods, trialPod(settings, first.name, pvc)],
      ],
      fix: `Set paceline:namespace to one that exists and admits it, ${OR_SKIP_TRIAL}.`,
    });
  } catch (error) {
    if (error instanceof InputError) throw error;
    // The access gate lists the missing permissions.
    if (error instanceof AccessDenied && !settings.gates.access?.off) return [];
    const finding = couldNotRead("whether the trial volume can be made", error, context);
    return [context.excused.length > 0 ? { ...finding, verdict: "warn" } : finding];
  }
}

export function trialPod(settings: Settings, node: string, pvc: Manifest): Manifest {
  // A quota admits only pods that state these.
  const resources = { requests: { cpu: "10m", memory: "16Mi" }, limits: { cpu: "100m", memory: "64Mi" } };
  return podFor({ settings }, { purpose: "attach", node, script: "true", pvc: pvc.metadata.name, resources });
}

export async function whyUnschedulable(
  view: ClusterView,
  context: GateContext,
  storageClass: StorageClass,
): Promise<string | undefined> {
  if (storageClass.provisioner !== LONGHORN_DRIVER) return undefined;
  return whyNoNewVolume(view, context, storageClass.parameters, TRIAL_BYTES);
}
