import { isReady, type KubeNode, nodes } from "../../cluster/kube/kinds";
import { listSome } from "../../cluster/values";
import { OUR_CORDON } from "../../gates/core";
import type { Look } from "../../gates/look";
import type { Run } from "../step";

export function cordon(run: Run, name: string): Promise<void> {
  const mark = { annotations: { [OUR_CORDON]: run.record.stack } };
  return change(run, name, (node) => (node.spec.unschedulable ? undefined : { mark, unschedulable: true }));
}

export function uncordon(run: Run, name: string): Promise<void> {
  const mark = { annotations: { [OUR_CORDON]: null } };
  return change(run, name, (node) =>
    OUR_CORDON in node.metadata.annotations ? { mark, unschedulable: null } : undefined,
  );
}

type Edit = { mark: object; unschedulable: true | null } | undefined;

function change(run: Run, name: string, decide: (node: KubeNode) => Edit): Promise<void> {
  const { kube } = run.cluster;
  return run.insist(async () => {
    const node = await kube.get(nodes, { name });
    const edit = node && decide(node);
    if (!node || !edit) return;
    const metadata = { ...edit.mark, resourceVersion: node.metadata.resourceVersion };
    await kube.patch(nodes, { name }, { metadata, spec: { unschedulable: edit.unschedulable } });
  });
}

/** The rule that no setting turns off: one node at a time. Completes "waiting for ...". */
export async function otherNodesOut(run: Run, look: Look, name: string): Promise<string | undefined> {
  const out = (await look.list(nodes))
    .filter(({ metadata }) => metadata.name !== name && !run.settings.parked.includes(metadata.name))
    .filter((node) => node.spec.unschedulable || !isReady(node))
    .map((node) => `${node.metadata.name} (${isReady(node) ? "cordoned" : "NotReady"})`);
  return out.length === 0 ? undefined : `other nodes to be in service: ${listSome(out)}`;
}
