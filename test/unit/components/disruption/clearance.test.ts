import { expect, test } from "vitest";
import { awaitClearance } from "../../../../components/disruption/clearance";
import { ClusterView } from "../../../../gates/framework/cluster-view";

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
