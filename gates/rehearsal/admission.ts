// What the API server's answers mean for a pod.
import { controllerOf } from "../../cluster/kube/kinds";
import { hasOnlyDeclaredPdbs, mayGoDownWithNode } from "../drain/evictable";
import { isClosed, isWaitedFor } from "../drain/movers";
import { workloadName } from "../drain/workloads";
import { outageConfig, type Policy } from "../framework/config";
import type { Problem } from "./problem";
import { outlastsFirstPod } from "./quota";
import type { Stopped } from "./read";

/** What Strimzi's drain cleaner and KubeVirt say when they take the eviction as a request to move the pod. */
const MOVES_IT = /will be (rolled|moved|migrated)|triggered evacuation|evacuation in progress/i;
/** KubeVirt says this with the status for "try again". */
const NEVER_WILL = /not live-migratable/;
const RESTORE_WEBHOOK = "Bring that webhook's server back, or remove its configuration.";

/** Whether an operator answers the eviction by moving the pod itself. */
function isMovedByOperator({ evictionRefusal: refusal, budgets }: Stopped): boolean {
  if (refusal?.cause !== "denied" || !refusal.webhook || NEVER_WILL.test(refusal.message)) return false;
  return MOVES_IT.test(refusal.message) || budgets.some(isClosed);
}

/** The drain gate speaks for budgets. */
export function judgeEviction(stopped: Stopped, policy: Policy): Problem[] {
  const { pod, budgets, evictionRefusal: refusal } = stopped;
  if (!refusal || refusal.cause === "budget" || hasOnlyDeclaredPdbs(pod, budgets, policy)) return [];
  const { cause, status, message } = refusal;
  if (cause === "no dry runs")
    return [{ pod, severity: "warn", text: `has had no dry run of its eviction: ${message}` }];
  if (cause === "webhook down")
    return [{ pod, severity: "hold", text: `cannot be evicted: ${message}`, fix: RESTORE_WEBHOOK }];
  if (isMovedByOperator(stopped))
    return [{ pod, severity: "warn", text: `is moved by its operator, for which the drain waits: ${message}` }];
  if ((status === 429 && !NEVER_WILL.test(message)) || isWaitedFor(pod, budgets, policy))
    return [{ pod, severity: "warn", text: `is held for now, and the drain will keep asking: ${message}` }];
  const fix = `Let it be evicted. If an operator moves it when asked, set paceline:waitForEviction: [${workloadName(pod)}]`;
  return [{ pod, severity: "block", text: `cannot be evicted: ${message}`, fix }];
}

export function judgeCreation({ pod, creation, by }: Stopped): Problem[] {
  if (!creation?.refusal) return [];
  const { cause, message } = creation.refusal;
  if (cause === "no dry runs" || cause === "too early")
    return [{ pod, severity: "warn", text: `has had no dry run of its replacement: ${message}` }];
  if (cause === "quota" && !outlastsFirstPod(message, pod.spec)) return [];
  // Its containers only restart, unless the kubelet has ended the pod in a graceful shutdown.
  if (by === "reboot")
    return [
      { pod, severity: "warn", text: `might not be made again if the shutdown ends its pod: ${message}`, isLoss: true },
    ];
  const text = `could not be made again: ${message}`;
  if (cause === "webhook down") return [{ pod, severity: "hold", text, fix: RESTORE_WEBHOOK, isLoss: true }];
  // A copy has been through admission once already, and does not come from its operator's account.
  if (!creation.isExact && cause !== "quota" && !message.includes("violates PodSecurity"))
    return [
      {
        pod,
        severity: "warn",
        text: `might not be made again, since a copy of its pod is refused: ${message}`,
        isLoss: true,
      },
    ];
  return [
    {
      pod,
      severity: "block",
      text,
      fix: "Restore what it lacks, or correct the workload or the rule that refuses it.",
      isLoss: true,
    },
  ];
}

export function judgeReferences({ pod, missing, creation, by }: Stopped): Problem[] {
  // An operator may make these anew with the pod. No controller brings a PVC's data back.
  const isOperators = by !== "reboot" && !creation?.isExact && controllerOf(pod)?.apiVersion !== "apps/v1";
  return missing.map((what) => ({
    pod,
    severity: isOperators && !what.startsWith("PVC") ? "warn" : "hold",
    text: `could not start again: ${what}`,
    fix: "Restore it, or take the reference out of the workload.",
    isLoss: true,
  }));
}

export function judgeDeletedClaims({ pod, deletedClaims }: Stopped): Problem[] {
  return deletedClaims.map((claim) => ({
    pod,
    severity: "hold",
    text: `could not start again: PVC ${claim} has been deleted, and goes with its data once the pod stops`,
    fix: "To keep the data, copy it or set its volume's reclaim policy to Retain. Then remove the pod yourself.",
    isLoss: true,
    losesData: true,
  }));
}

/** Such a pod goes past the scheduler, and so past the cordon. */
export function judgeNamedNode({ pod, creation, by, budgets }: Stopped, policy: Policy): Problem[] {
  const named = creation?.template?.nodeName;
  if (by !== "eviction" || !named || named !== pod.spec.nodeName || mayGoDownWithNode(pod, budgets, policy)) return [];
  const accept = outageConfig("workloads", [workloadName(pod) ?? ""]);
  const fix = `Use a node selector in place of nodeName, or accept the outage with ${accept}`;
  return [{ pod, severity: "block", text: "names its node, so it would come straight back to it", fix }];
}
