import { expect, test } from "vitest";
import { nodes } from "../../../../cluster/kube/kinds";
import { aloneAnd, awaitClearance } from "../../../../components/disruption/clearance";
import { ClusterView } from "../../../../gates/framework/cluster-view";
import { aboutToDisrupt, newWorld } from "./stand-in";

/** What the last check says when a gate blocks on fresh lists, with `out` as the other node that these show. */
async function whenGateBlocks(out?: string) {
  let said;
  const until = async (_timeout, _condition, { confirm }) => void (said = await confirm(new ClusterView({})));
  const first = () => Promise.reject(new Error("a gate blocks"));
  await awaitClearance({ until }, { before: async () => out, first, timeout: 1 });
  return said;
}

test("a gate that blocks while another node is out is waited for with that node", async () => {
  expect(await whenGateBlocks("w-2")).toBe("w-2");
  await expect(whenGateBlocks()).rejects.toThrow("a gate blocks");
});

test("the other nodes are listed again after the gates and the Lease, which take time", async () => {
  const world = newWorld();
  const { run, attempt } = aboutToDisrupt(world);
  run.renewLock = async () => world.cordon("w-2");
  const first = async (view) => void (await view.list(nodes));
  await expect(awaitClearance(run, aloneAnd(run, attempt, { first }))).rejects.toThrow("w-2 (cordoned)");
});
