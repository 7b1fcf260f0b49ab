// Drains a node without Paceline, and watches what the real scheduler and controllers make of it.
import type { Lab } from "../../lab";
import type { Pod } from "../../lab/context";
import { workloadOf } from "../../lab/referee";

/** Longer than a slow pod's start and stop together, and than the scheduler's and the controllers' first retries. */
const PATIENCE_MS = 5_000;

export interface Outcome {
  /** Each is a set of workloads. */
  reduced: Set<string>;
  down: Set<string>;
  /** Still short when the node came back. */
  waited: Set<string>;
  /** Still short at the end. */
  lost: Set<string>;
  /** Their pods could not be evicted. */
  held: Set<string>;
}

const isControlled = ({ metadata }: Pod) =>
  metadata.ownerReferences?.some(({ kind }) => /^(Replica|Stateful)Set$/.test(kind));
const keyOf = ({ metadata }: Pod) => `${metadata.namespace}/${metadata.name}`;
/** It goes down by itself. */
const flaps = ({ metadata }: Pod) => metadata.annotations?.["lab/behaviour"] === "flap";

export async function drainAndReturn(lab: Lab, node: string): Promise<Outcome> {
  const { containers, pods, kube, life } = lab.context;
  const serving = () => {
    const counts = new Map<string, number>();
    for (const name of containers
      .serving()
      .filter((pod) => isControlled(pod) && !flaps(pod))
      .map(workloadOf))
      counts.set(name, (counts.get(name) ?? 0) + 1);
    return counts;
  };
  const before = serving();
  const below = (limit: (had: number) => number, now = serving()) =>
    [...before].filter(([name, had]) => (now.get(name) ?? 0) < limit(had)).map(([name]) => name);
  // A StatefulSet's pod has its own name and data, so a sibling that starts in its place does not make up for it.
  const members = containers.serving().filter((pod) => pod.metadata.ownerReferences?.[0]?.kind === "StatefulSet");
  const short = () => {
    const now = new Set(containers.serving().map(keyOf));
    return [...new Set([...below((had) => had), ...members.filter((pod) => !now.has(keyOf(pod))).map(workloadOf)])];
  };

  const [reduced, down] = [new Set<string>(), new Set<string>()];
  const look = () => {
    for (const name of short()) reduced.add(name);
    for (const name of below(() => 1)) down.add(name);
  };
  containers.on("stop", look);
  /** Until nothing is left to wait for, or nothing has changed for a while. */
  async function whileChanging(awaited: () => Promise<string[]> | string[]): Promise<void> {
    for (let [last, since] = ["", Date.now()]; Date.now() - since < PATIENCE_MS; await life.sleep(50)) {
      const now = await awaited();
      look();
      if (now.length === 0) return;
      const state = JSON.stringify([now, [...serving()].sort()]);
      if (state !== last) [last, since] = [state, Date.now()];
    }
  }
  const cordon = (unschedulable: boolean) => kube.insist("PATCH", `/api/v1/nodes/${node}`, { spec: { unschedulable } });

  await cordon(true);
  await lab.settle();
  const leaving = pods.all().filter((pod) => pod.spec?.nodeName === node && isControlled(pod));
  const staying = new Set(leaving);
  const isPresent = (pod: Pod) => pods.all().some(({ metadata }) => metadata.uid === pod.metadata.uid);
  await whileChanging(async () => {
    for (const pod of staying) {
      const { name, namespace } = pod.metadata;
      const reply = await kube.call("POST", `/api/v1/namespaces/${namespace}/pods/${name}/eviction`, {
        metadata: { name },
      });
      if (reply.status < 300 || reply.status === 404) staying.delete(pod);
    }
    return [...leaving.filter(isPresent).map(workloadOf), ...short()];
  });
  const waited = new Set(short());
  await cordon(false);
  await lab.settle();
  await whileChanging(short);
  return { reduced, down, waited, lost: new Set(short()), held: new Set([...staying].map(workloadOf)) };
}
