// Whether the trial volume could be made at all. Found out after a reboot, that would stop the roll at a good node.
import { AccessDenied, describeError, InputError } from "../../cluster/errors";
import { collectionPath } from "../../cluster/kube/client";
import { type Kind, pods } from "../../cluster/kube/kinds";
import { ApiError } from "../../cluster/kube/transport";
import { LONGHORN_DRIVER } from "../../cluster/longhorn";
import { whyNoNewVolume } from "../../gates/core/longhorn/new-volume";
import { couldNotRead, type Finding, type OperationName, type Turn } from "../../gates/gate";
import type { Look } from "../../gates/look";
import type { Settings } from "../settings";
import { claimFor, claims, TRIAL_BYTES } from "./claims";
import { type Manifest, podFor } from "./pods";
import { chooseClass, type StorageClass } from "./storage-class";

const WITH_TRIAL: OperationName[] = ["upgrade", "rollback", "reboot", "add", "rebuild"];

export const OR_SKIP_TRIAL = "or give a reason to do without it in paceline:stores.iscsi.skipTrial";

export async function judgeTrial(look: Look, turn: Turn, settings: Settings): Promise<Finding[]> {
  const findings = await foresee(look, turn, settings);
  // An admission webhook may have gone with the node that this run is to bring back.
  return turn.excused.length > 0 ? findings.map((finding) => ({ ...finding, verdict: "warn" })) : findings;
}

async function foresee(look: Look, turn: Turn, settings: Settings): Promise<Finding[]> {
  const [first] = turn.subjects;
  const { skipTrial, storageClass: named } = settings.stores.iscsi;
  const isDue = first && WITH_TRIAL.includes(turn.operation) && !skipTrial;
  if (!isDue && !named) return [];
  try {
    const storageClass = await chooseClass(look.cluster.kube, settings);
    if (!isDue || !storageClass) return [];
    const obstacle = await whyUnschedulable(look, turn, storageClass);
    if (obstacle) return [{ verdict: "warn", found: `no trial volume will prove that storage attaches: ${obstacle}` }];
    const claim = claimFor({ settings }, storageClass, first.name);
    await dryRun(look, claims, claim);
    await dryRun(look, pods, trialPod(settings, first.name, claim));
    return [];
  } catch (error) {
    if (error instanceof InputError) throw error;
    // The access gate lists the rights that are missing.
    if (error instanceof AccessDenied && !settings.gates.access?.off) return [];
    if (!(error instanceof ApiError)) return [couldNotRead("whether the trial volume can be made", error, turn)];
    const found = `the cluster would refuse the trial volume that follows each reboot: ${describeError(error)}`;
    return [
      { verdict: "block", found, fix: `Set paceline:namespace to one that exists and admits it, ${OR_SKIP_TRIAL}.` },
    ];
  }
}

export function trialPod(settings: Settings, node: string, claim: Manifest): Manifest {
  // A quota admits only pods that state these.
  const resources = { requests: { cpu: "10m", memory: "16Mi" }, limits: { cpu: "100m", memory: "64Mi" } };
  return podFor({ settings }, { purpose: "attach", node, script: "true", claim: claim.metadata.name, resources });
}

export async function whyUnschedulable(
  look: Look,
  turn: Turn,
  storageClass: StorageClass,
): Promise<string | undefined> {
  if (storageClass.provisioner !== LONGHORN_DRIVER) return undefined;
  return whyNoNewVolume(look, turn, storageClass.parameters, TRIAL_BYTES);
}

async function dryRun({ cluster }: Look, kind: Kind, body: Manifest): Promise<void> {
  const path = `${collectionPath(kind, body.metadata.namespace)}?dryRun=All`;
  await cluster.kube.transport.send(path, { method: "POST", body });
}
