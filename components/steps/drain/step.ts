import { pdbs, pods } from "../../../cluster/kube/kinds";
import { podsOn } from "../../../gates/drain/evictable";
import { countWorkloads } from "../../../gates/drain/workloads";
import { ClusterView } from "../../../gates/framework/cluster-view";
import { rule } from "../../../gates/framework/permissions";
import { STORAGE_KINDS } from "../../../gates/longhorn/storage";
import { cordon } from "../../disruption";
import type { Attempt, IsDone, Run, Step } from "../../framework/step";
import { glance } from "../../framework/waiting";
import { nodeHooks } from "../../node-hooks";
import { emptyNode } from "./evict";
import { handOverOwnNode } from "./hand-over";

export function drain(isDone: IsDone): Step {
  return {
    name: "Drain",
    reads: [pods, pdbs, ...STORAGE_KINDS],
    permissions({ policy: { outages }, longhorn }) {
      // A pod whose outage is accepted is deleted, since its PodDisruptionBudget would refuse the eviction.
      const namespaces = outages.budgets.flatMap((pdb) => (pdb.includes("/") ? pdb.split("/", 1) : []));
      if (longhorn && outages.volumes.length > 0) namespaces.push(longhorn);
      return [
        rule("create", "", "pods/eviction"),
        ...[...new Set(namespaces)].map((namespace) => rule("delete", "", "pods", { namespace })),
      ];
    },
    async perform(run, attempt) {
      if (await isDone(run, attempt)) return;
      await handOverOwnNode(run, attempt);
      await takeOutOfService(run, attempt);
      await emptyNode(run, attempt);
      for (const hook of nodeHooks) await hook.afterDrain?.(run, attempt);
      run.status("drained");
    },
  };
}

function takeOutOfService(run: Run, attempt: Attempt): Promise<void> {
  const { record } = attempt;
  return cordon(run, attempt, async () => {
    // Their pods elsewhere are counted on the watch, as they will be after the reboot.
    const [here, watched] = await Promise.all([
      run.retry(() => new ClusterView(run.cluster).select(podsOn(record.node))),
      glance(run, (view) => view.list(pods)),
    ]);
    const all = [...here, ...watched.filter(({ spec }) => spec.nodeName !== record.node)];
    record.workloads ??= countWorkloads(all, record.node, run.cluster.kube.now());
    record.unfinished = true;
    record.notes.leftAt ??= run.cluster.kube.now().toISOString();
    await attempt.save();
    for (const hook of nodeHooks) await hook.beforeDrain?.(run, attempt);
  });
}
