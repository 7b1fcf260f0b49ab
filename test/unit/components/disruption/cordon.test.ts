import { expect, test, vi } from "vitest";
import { nodes } from "../../../../cluster/kube/kinds";
import { cordon } from "../../../../components/disruption";
import { Pause } from "../../../../components/framework/step";
import { aboutToDisrupt, newWorld } from "./stand-in";

test.each(["guardsDrain", "guardsReboot"])("a gate with %s is asked after the preparation", async (guard) => {
  let findings = [];
  const gates = [{ name: "storage", phases: ["pre"], [guard]: true, read: async () => ({}), judge: () => findings }];
  const { run, attempt, cordoned } = aboutToDisrupt(newWorld(), { gates });
  const prepare = async () => void (findings = [{ verdict: "block", found: "a replica has failed" }]);
  await expect(cordon(run, attempt, prepare)).rejects.toThrow("a replica has failed");
  expect(cordoned).toEqual([]);

  await cordon(run, attempt, async () => void (findings = []));
  expect(cordoned).toEqual(["w-1"]);
});

test("nothing is prepared outside a maintenance window", async () => {
  const config = { windows: [{ start: "0 2 * * *", duration: "1h" }] };
  const { run, attempt } = aboutToDisrupt(newWorld(), { config });
  const prepare = vi.fn();
  await expect(cordon(run, attempt, prepare)).rejects.toThrow(Pause);
  expect(prepare).not.toHaveBeenCalled();
});

test("the caller's own condition must hold on fresh lists, whatever the watches show", async () => {
  const world = newWorld();
  world.remove("v1/nodes", "w-2");
  const { run, attempt, cordoned } = aboutToDisrupt(world, { watched: newWorld() });
  const hasRoom = async (view) => ((await view.list(nodes)).length === 3 ? undefined : "a node to move to");
  await expect(cordon(run, attempt, async () => {}, hasRoom)).rejects.toThrow("a node to move to");
  expect(cordoned).toEqual([]);
});
