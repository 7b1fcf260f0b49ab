import type { Attempt, Run } from "../step";
import { requireOpenWindow } from "../steps/preflight";
import { type Condition, withDeadline } from "../waiting";
import { aloneAnd, clearToSend, mayLoseNode, type Demands, insistCleared } from "./clearance";

function beforeStalling(run: Run, attempt: Attempt, isWell: Condition): Demands {
  const last = (): Promise<undefined> => requireOpenWindow(run, attempt);
  // While etcd is full, no node can report that it is well.
  if (run.frozen) return { first: isWell, last };
  const first: Condition = async (look) => (await mayLoseNode(run, attempt)(look)) ?? isWell(look);
  return aloneAnd(run, attempt, { first, last });
}

export async function defragment(run: Run, attempt: Attempt, isWell: Condition): Promise<void> {
  const beforeSend = await clearToSend(run, beforeStalling(run, attempt, isWell));
  await run.cluster
    .machine(attempt.work.node)
    .etcd.defragment(withDeadline(run.signal, run.settings.timeouts.boot), beforeSend);
}

export function handOverLeadership(run: Run, attempt: Attempt, isWell: Condition): Promise<void> {
  const { etcd } = run.cluster.machine(attempt.work.node);
  return insistCleared(run, beforeStalling(run, attempt, isWell), (beforeSend) => etcd.forfeitLeadership(beforeSend));
}
