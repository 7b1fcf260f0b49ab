import { type KubeNode, nodes } from "../../cluster/kube/kinds";
import { fencesFor } from "../../gates/fences/gate";
import { isOurCordon, OUR_CORDON } from "../../gates/kubernetes/cordon";
import type { Attempt, Run } from "../framework/step";
import { type Condition, GaveUp } from "../framework/waiting";
import { requireOpenWindow } from "../framework/windows";
import { aloneAnd, awaitClearance, awaitOnWatches, type Demands, guardsAgree, retryWithClearance } from "./clearance";

const UNFIT_WAIT_MS = 10_000;

/** The cordon that begins a drain. `prepare` may take minutes. If it stops writers, it gets a clearance of its own. */
export async function cordon(
  run: Run,
  attempt: Attempt,
  prepare: () => Promise<void>,
  also?: Condition,
): Promise<void> {
  const last = (): Promise<undefined> => requireOpenWindow(run, attempt);
  const toPrepare = aloneAnd(run, attempt, { first: also, last });
  if (also || fencesFor(run.settings.fences, attempt.work.node).length > 0) await awaitClearance(run, toPrepare);
  else await awaitOnWatches(run, toPrepare).then(last);
  await prepare();
  const first = guardsAgree(run, attempt, (gate) => gate.guardsDrain || gate.guardsReboot);
  await cordonWith(run, attempt.work.node, aloneAnd(run, attempt, { first, last, isLikely: true }));
}

/** Keeps workloads off a node that could not start them. Gives the reason if that would make two nodes out. */
export async function cordonUnfit(run: Run, attempt: Attempt): Promise<string | undefined> {
  const timeout = Math.min(UNFIT_WAIT_MS, run.settings.timeouts.recover);
  try {
    await cordonWith(run, attempt.work.node, aloneAnd(run, attempt, { timeout }));
    return undefined;
  } catch (error) {
    if (error instanceof GaveUp) return error.message;
    throw error;
  }
}

export function cordonWith(run: Run, name: string, demands: Demands): Promise<void> {
  const { kube } = run.cluster;
  let node: KubeNode | undefined;
  const last: Condition = async (view) => {
    node = (await view.list(nodes)).find(({ metadata }) => metadata.name === name);
    return demands.last?.(view);
  };
  return retryWithClearance(run, { ...demands, last }, async () => {
    if (!node || node.spec.unschedulable) return;
    const metadata = {
      resourceVersion: node.metadata.resourceVersion,
      annotations: { [OUR_CORDON]: run.record.stack },
    };
    await kube.patch(nodes, { name }, { metadata, spec: { unschedulable: true } });
  });
}

/** Our mark outlives `kubectl uncordon`. It then goes, and a cordon that someone has set since stays. */
export function uncordon(run: Run, name: string): Promise<void> {
  const { kube } = run.cluster;
  return run.retry(async () => {
    const node = await kube.get(nodes, { name });
    if (!node || !(OUR_CORDON in node.metadata.annotations)) return;
    const metadata = { resourceVersion: node.metadata.resourceVersion, annotations: { [OUR_CORDON]: null } };
    await kube.patch(nodes, { name }, { metadata, spec: isOurCordon(node) ? { unschedulable: null } : {} });
  });
}
