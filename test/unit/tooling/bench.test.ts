import fc from "fast-check";
import { expect, test } from "vitest";
import { requireOwnCode } from "../../bench/checkout";
import { noticingDelays } from "../../bench/delays";
import { Moves } from "../../bench/moves";
import { kindOf } from "../../bench/observe";
import { parseOptions } from "../../bench/options";
import { atMost, compare } from "../../bench/results";
import { alternate, type Series } from "../../bench/rounds";
import { idleWithin, labWork, stepsBetween } from "../../bench/spans";
import type { Pod } from "../../lab/context";
import { loadScenario } from "../../lab/scenario";

const { timing } = loadScenario({ nodes: [{ name: "cp-1", role: "controlplane", version: "v1.13.7" }] });
const event = (time: number, kind: string, node = "w-1") => ({ time, kind, node, text: "" });

test("idle time is every millisecond that no work covers, however the work overlaps", () => {
  const span = fc.tuple(fc.nat(100), fc.nat(40)).map(([from, length]) => ({ from, to: from + length }));
  fc.assert(
    fc.property(span, fc.array(span, { maxLength: 6 }), (window, work) => {
      const moments = Array.from({ length: window.to - window.from }, (_, offset) => window.from + offset);
      const idle = moments.filter((moment) => !work.some(({ from, to }) => from <= moment && moment < to));
      expect(idleWithin(window, work)).toBe(idle.length);
    }),
    { seed: 1 },
  );
});

test("the lab's events give its work, and a cordon is none", () => {
  const history = [
    event(1000, "cordon"),
    event(2000, "pod-stop"),
    event(3000, "install"),
    event(4000, "power-off"),
    event(4200, "ready", "w-2"),
    event(4900, "ready"),
    event(6000, "rebuild"),
  ];
  expect(labWork(history, timing)).toEqual([
    { from: 1900, to: 2000 },
    { from: 3000, to: 3200 },
    { from: 3900, to: 4900 },
    { from: 6000, to: 7200 },
  ]);
});

test("steps leave no gap", () => {
  const marks = [
    { name: "drain", time: 1 },
    { name: "upgrade", time: 5 },
  ];
  expect(stepsBetween(marks, 9)).toEqual([
    { name: "drain", from: 1, to: 5 },
    { name: "upgrade", from: 5, to: 9 },
  ]);
});

test.each([
  ["GET", "/api/v1/pods?limit=500", "list pods"],
  ["GET", "/api/v1/nodes?watch=true", "watch nodes"],
  ["GET", "/api/v1/namespaces/kube-system", "get namespaces"],
  ["GET", "/apis/longhorn.io/v1beta2/namespaces/longhorn-system/nodes?", "list nodes.longhorn.io"],
  ["POST", "/api/v1/namespaces/default/pods/web/eviction", "post pods/eviction"],
  ["GET", "/apis/apps/v1", "discovery"],
])("%s %s is counted as %s", (method, path, kind) => {
  expect(kindOf({ method, path })).toBe(kind);
});

test("contestants take turns, backwards in every other round, and one who fails drops out alone", async () => {
  const order: string[] = [];
  const entry = (name: string, rounds: number, failsIn?: number) => ({
    name,
    rounds,
    async run(round: number) {
      order.push(name);
      if (round === failsIn) throw new Error("no luck");
      return round;
    },
  });
  const series = await alternate([entry("a", 3), undefined, entry("b", 3, 1), entry("c", 1)]);
  expect(order.join("")).toBe("abcbaa");
  expect(series).toEqual([[0, 1, 2], undefined, new Error("b: no luck"), [0]]);
});

test.each<[string, Series<number>, Series<number>, object]>([
  ["round by round", [1, 4, 9], [4, 5, 30], { ratio: "0.30 (0.25 to 0.80, 3 rounds)", result: "met" }],
  ["by the median", [1, 3, 3], [5, 5, 5], { result: "missed" }],
  ["with a single round", [1, 2], [4], { ratio: "0.38 (0.25 to 0.50, 2 rounds)" }],
  ["with nobody", [1], undefined, { ours: "1", result: "not measured" }],
  ["with one who failed", [1], new Error("no luck"), { result: "failed to run" }],
])("a comparison %s", (_, ours, theirs, figure) => {
  expect(compare("time", [ours, theirs], { of: Number, format: String }, atMost(0.5))).toMatchObject(figure);
});

test("the command line names measures and groups of them, and bad input is refused", () => {
  const parse = (...args: string[]) => parseOptions(args, ["a", "b", "c"], { all: ["a", "b"], late: ["b", "c"] });
  expect(parse()).toMatchObject({ measures: ["a", "b"], scale: 1, rounds: undefined });
  expect(parse("late", "b", "--rounds", "2")).toMatchObject({ measures: ["b", "c"], rounds: 2 });
  expect(() => parse("d")).toThrow('No measure is named "d"');
  expect(() => parse("--rounds", "0")).toThrow("--rounds takes");
  expect(() => parse("--against", __dirname)).toThrow("Pulumi.yaml");
});

test("a checkout must run its own code, and no other's", () => {
  const folders = { code: "/old", packages: "/old/node_modules", project: "/lab" };
  const check = (...files: string[]) => requireOwnCode([{ args: ["/x/@pulumi/pulumi/cmd/run"], files }], folders);
  expect(() => check("/lab/index.js", "/old/dist/a.js")).not.toThrow();
  expect(() => check("/old/dist/a.js", "/older/dist/a.js")).toThrow("no part of /old");
  expect(() => check("/old/node_modules/zod/index.js")).toThrow("not seen to load");
});

test("a move is a new pod of a workload, however often it is seen", () => {
  const pod = (uid: string, kind: string) =>
    ({ metadata: { uid, namespace: "default", ownerReferences: [{ kind }] } }) as Pod;
  const moves = new Moves([pod("1", "ReplicaSet"), pod("2", "StatefulSet"), pod("3", "DaemonSet")]);
  for (const uid of ["2", "4", "4"]) moves.see(pod(uid, "StatefulSet"));
  moves.see(pod("5", "DaemonSet"));
  expect([moves.pods, moves.count]).toEqual([2, 1]);
});

test("a delay runs from a condition's end to the next act, and there is none for a tool that did not wait", () => {
  const history = [
    event(0, "cordon"),
    event(5, "change"),
    event(100, "pod-stop"),
    event(110, "change"),
    event(200, "ready"),
    event(220, "uncordon"),
    event(230, "rebuild"),
    event(300, "rebuilt"),
    event(330, "cordon", "w-2"),
  ];
  const delays = (events: typeof history) =>
    noticingDelays(
      events.toSorted((a, b) => a.time - b.time),
      () => true,
    );
  expect(delays(history)).toEqual({ drained: 10, back: 20, healed: 30 });
  expect(() => delays([...history, event(150, "uncordon")])).toThrow("was Ready");
  expect(() => delays([...history, event(250, "cordon", "w-2")])).toThrow("were rebuilt");
});
