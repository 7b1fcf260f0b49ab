// Taking a node out of the cluster for good: what `replace` does, and what `rebuild` begins with.
import { AccessDenied, describeError } from "../../../cluster/errors";
import { nodes } from "../../../cluster/kube/kinds";
import { readEtcd } from "../../../gates/core";
import type { Attempt, Run } from "../../step";
import { awaitPostcondition } from "../../steps/return";

/** etcd first: a member with no Node still counts towards quorum, and is easily forgotten. */
export async function removeFromCluster(run: Run, attempt: Attempt): Promise<void> {
  const { record } = attempt;
  const { node: name } = record;
  const { kube } = run.cluster;
  Object.assign(record, { unfinished: true, changed: true });
  await attempt.save();
  if (record.role === "controlplane") await removeEtcdMember(run, attempt);

  await run.confirmLock();
  await run.insist(() => kube.delete(nodes, { name }));
  await awaitPostcondition(run, attempt, "Node deleted", run.settings.timeouts.drain, async () =>
    (await kube.get(nodes, { name })) ? `the Node ${name} to go; a finalizer may be holding it` : undefined,
  );
}

function removeEtcdMember(run: Run, attempt: Attempt): Promise<void> {
  const { node } = attempt.work;
  return awaitPostcondition(run, attempt, "etcd member removed", run.settings.timeouts.boot, async (look) => {
    const { members, statuses } = await readEtcd(look, attempt.turn("pre"));
    if (members instanceof Error) return `etcd's list of members: ${describeError(members)}`;
    const seat = members.find((member) => member.node === node);
    if (!seat) return undefined;
    const [peer] = [...statuses].find(([name, status]) => name !== node && !(status instanceof Error)) ?? [];
    if (!peer) return "another member of etcd to answer";

    await run.confirmLock();
    try {
      await run.cluster.machine(peer).etcd.removeMember(seat.id);
      return `etcd to drop member ${seat.id}`;
    } catch (error) {
      if (error instanceof AccessDenied) throw error;
      // etcd refuses until its members have been in touch for some seconds. By ID, asking again can do no harm.
      return `etcd to drop member ${seat.id}: ${describeError(error)}`;
    }
  });
}
