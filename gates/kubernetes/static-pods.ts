// No controller reports on a static pod, and a Node is Ready without its own.
import { controllerOf, isFinished, isReady, nameOf, nodes, type Pod, pods } from "../../cluster/kube/kinds";
import { whyUnready } from "../drain/unready";
import type { Gate } from "../framework/gate";
import { takesDown } from "../framework/targets";

export const staticPodsGate: Gate<Pod[]> = {
  name: "unreadyStaticPods",
  phases: ["pre"],
  reads: [nodes, pods],

  async read(view, context) {
    if (!takesDown(context)) return undefined;
    const up = new Set((await view.list(nodes)).filter(isReady).map(nameOf));
    return (await view.list(pods)).filter(
      (pod) => controllerOf(pod)?.kind === "Node" && up.has(pod.spec.nodeName ?? ""),
    );
  },

  judge(staticPods) {
    return staticPods
      .filter((pod) => !isReady(pod) && !isFinished(pod))
      .map((pod) => ({
        verdict: "warn",
        node: pod.spec.nodeName,
        found: `static pod ${nameOf(pod)} is not ready (${whyUnready(pod)})`,
      }));
  },
};
