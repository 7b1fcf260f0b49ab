import { CONTROLLER_SELECTOR, isLinstorController, LINSTOR_DRIVER, listResources } from "../../cluster/addons/linstor";
import { isFinished, isReady, persistentVolumes, type Pod, pods } from "../../cluster/kube/kinds";
import { Unreachable } from "../../cluster/util/errors";
import { describeUnready } from "../drain/unready";
import { recently } from "../framework/cache";
import type { Finding, Gate, GateContext } from "../framework/gate";
import { traitsOf } from "../framework/operations";
import { lacksOptIn, mayUse } from "../framework/opt-in";
import { CONNECT, rule, type Rule, when } from "../framework/permissions";
import { takesDown } from "../framework/targets";
import { judgeReplicas, type Replicas } from "./replicas";

/** Each reading starts a Python program in the controller's pod. */
const REUSE_MS = 1_000;

type Facts = Replicas | { unread: Finding };

const execIn = (namespace?: string): Rule => rule(CONNECT, "", "pods/exec", { namespace });

export const linstorGate: Gate<Facts> = {
  name: "linstorReplicas",
  phases: ["pre", "post"],
  guardsReboot: true,
  settles: true,
  reads: [pods, persistentVolumes],
  permissions: ({ optIn }) => when(optIn?.linstor, execIn(optIn?.linstor)),

  async read(view, context) {
    if (!traitsOf(context).drains) return undefined;
    const controllers = await view.select({
      of: pods,
      selector: { labelSelector: CONTROLLER_SELECTOR },
      has: (pod) => isLinstorController(pod) && !isFinished(pod),
    });
    const namespace = controllers[0]?.metadata.namespace;
    if (namespace === undefined) return undefined;
    if (!(await mayUse(view, [execIn(namespace)])))
      return { unread: lacksOptIn("linstor", "ask LINSTOR, so only timeouts.settle allows for a resync", namespace) };

    const controller = controllers.find(isReady);
    if (!controller && awaitsNode(controllers, context)) {
      const found = "LINSTOR's controller waits for this node, so its replicas cannot be checked again";
      return { unread: { verdict: "warn", found } };
    }
    if (!controller) throw new Unreachable(`LINSTOR's controller is not ready: ${describeUnready(controllers)}`);
    const { kube } = view.cluster;
    const request = { topic: "LINSTOR", question: context.phase, now: context.now, reuseMs: REUSE_MS };
    const resources = await recently(kube, request, () => listResources(kube, controller));
    const volumes = (await view.list(persistentVolumes)).filter(({ spec }) => spec.csi?.driver === LINSTOR_DRIVER);
    const claims = volumes.flatMap(({ spec: { csi, claimRef } }) =>
      csi && claimRef ? [[csi.volumeHandle, `${claimRef.namespace}/${claimRef.name}`] as const] : [],
    );
    return { resources, claims: new Map(claims) };
  },

  judge: (facts, context) => ("unread" in facts ? [facts.unread] : judgeReplicas(facts, context)),
};

/** It goes last in a drain, just after a check. If no other node takes it, waiting for it would never end. */
function awaitsNode(controllers: Pod[], context: GateContext): boolean {
  const isAway = ({ spec, status }: Pod): boolean =>
    context.excused.includes(spec.nodeName ?? "") || status.conditions.some(({ reason }) => reason === "Unschedulable");
  return takesDown(context) && context.excused.length > 0 && controllers.every(isAway);
}
