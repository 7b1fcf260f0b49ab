import { setImmediate } from "node:timers/promises";
import { expect, test } from "vitest";
import { pods } from "../../../../cluster/kube/kinds";
import { ApiError, Unreachable } from "../../../../cluster/util/errors";
import { evict, leftOn } from "../../../../components/disruption";
import { emptyNode } from "../../../../components/steps/drain/evict";
import { aboutToDisrupt, newWorld } from "./stand-in";

/** w-1 is cordoned, and has these pods. */
function draining(specs: Record<string, object>) {
  const world = newWorld();
  world.cordon("w-1", { ours: true });
  for (const [name, spec] of Object.entries(specs)) world.pod(name, "w-1", spec).metadata.uid = name;
  return world;
}

/** Evicts every pod. `answer` is the API server's. */
function evictAll(world, answer: (pod: string) => unknown) {
  const { run, attempt } = aboutToDisrupt(world);
  const asked: string[] = [];
  run.cluster.kube.transport.send = async (_path, { body }) => (
    asked.push(body.metadata.name),
    answer(body.metadata.name)
  );
  const leaving = world.lists["v1/pods"].map((pod) => pods.schema.parse(pod));
  return { asked, answers: evict(run, attempt, leaving) };
}

const OSD = { labels: { app: "rook-ceph-osd" } };

test.each([
  ["storage leaves one pod at a time", OSD, 1],
  ["other workloads leave side by side", {}, 2],
])("%s", async (_name, spec, expected) => {
  let open = 0;
  let most = 0;
  const { asked, answers } = evictAll(draining({ a: spec, b: spec }), async () => {
    most = Math.max(most, ++open);
    await setImmediate();
    open--;
  });
  await answers;
  expect([asked, most]).toEqual([["a", "b"], expected]);
});

test.each([new Unreachable("no answer"), new ApiError(409, "another pod has that name")])(
  "the next pod needs a new clearance after %s",
  async (error) => {
    const { asked, answers } = evictAll(draining({ a: OSD, b: OSD }), () => Promise.reject(error));
    expect([...(await answers)]).toEqual([["a", expect.stringContaining(error.message)]]);
    expect(asked).toEqual(["a"]);
  },
);

test("an eviction that is forbidden ends the drain, though another was granted beside it", async () => {
  const answer = (pod) => (pod === "b" ? Promise.reject(new ApiError(403, "forbidden")) : undefined);
  await expect(evictAll(draining({ a: {}, b: {} }), answer).answers).rejects.toThrow("app/b cannot be evicted");
});

test.each([
  ["falters in its drain still has its pods", [], ["a"]],
  ["is excused as down has none", ["w-1"], []],
])("a NotReady node that %s", async (_name, excused, expected) => {
  const world = draining({ a: {} });
  world.notReady("w-1");
  const { attempt } = aboutToDisrupt(world, { excused });
  expect((await leftOn(attempt, world.view())).map(({ metadata }) => metadata.name)).toEqual(expected);
});

test("a higher priority stays while a lower one runs, though the watch has not shown that pod yet", async () => {
  const world = draining({ writer: { priority: 0 }, database: { priority: 1000 } });
  const watched = draining({ database: { priority: 1000 } });
  const { run, attempt } = aboutToDisrupt(world, { watched });
  const events: string[] = [];
  let stopping;
  run.cluster.kube.transport.send = async (_path, { body }) => events.push(`evict ${(stopping = body.metadata.name)}`);
  // A pod stops only once the drain has waited for it.
  run.status = () => {
    for (const each of [world, watched]) each.remove("v1/pods", stopping);
    events.push(`${stopping} stops`);
  };
  await emptyNode(run, attempt);
  expect(events).toEqual(["evict writer", "writer stops", "evict database", "database stops"]);
});
