// Puts our taint on nodes and takes it off, and leaves every other taint as it is.
import { unlessMissing } from "../../cluster/kube/client";
import { type KubeNode, nameOf, nodes } from "../../cluster/kube/kinds";
import { deadline } from "../../cluster/util/deadline";
import { askEach } from "../../gates/framework/cluster-view";
import { hasOurTaint, isOurTaint, OUR_TAINT } from "../../gates/kubernetes/taint";
import type { Run } from "../framework/step";

/** `seen` may be out of date, which costs a read. `timeout` is for all of them. Gives each failure by its node. */
export async function writeTaint(
  run: Run,
  seen: KubeNode[],
  isWanted: boolean,
  timeout: number,
): Promise<Map<string, Error>> {
  const { kube } = run.cluster;
  const end = deadline(timeout, run.signal);
  const unused = new Map(seen.map((node) => [nameOf(node), node]));

  async function write(name: string): Promise<void> {
    end.throwIfAborted();
    const node = unused.get(name) ?? (await kube.get(nodes, { name }));
    unused.delete(name);
    if (!node || hasOurTaint(node) === isWanted) return;
    // The read may have outlasted a cancellation, and the clean-up after it.
    end.throwIfAborted();
    const others = node.spec.taints.filter((taint) => !isOurTaint(taint));
    // A patch replaces the whole list, so it must fail if anyone has changed the node since.
    const metadata = { resourceVersion: node.metadata.resourceVersion };
    // eslint-disable-next-line no-restricted-syntax -- PreferNoSchedule neither evicts a pod nor refuses one
    const spec = { taints: isWanted ? [...others, OUR_TAINT] : others };
    await unlessMissing(kube.patch(nodes, { name }, { metadata, spec }));
  }

  const results = await askEach([...unused.keys()], (name) => run.retry(() => write(name), timeout));
  return new Map([...results].filter((entry): entry is [string, Error] => entry[1] instanceof Error));
}
