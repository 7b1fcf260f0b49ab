import { describe, expect, test, vi } from "vitest";
import { nodes } from "../../../../cluster/kube/kinds";
import { ApiError, Forbidden, Unreachable } from "../../../../cluster/util/errors";
import { settings } from "../../../../components/config/schema";
import { taints } from "../../../../components/node-hooks/taints";
import { changedSafeguardNames } from "../../../../components/plan/approval";
import { repellingTaint } from "../../../../gates/drain/taints";
import { pod } from "../../stand-ins/api";
import { standIn } from "../run/stand-in";

const NAMES = ["w-1", "w-2", "w-3"];
const OURS = { key: "paceline.dev/pending-drain", effect: "PreferNoSchedule" };
const THEIRS = { key: "example.org/leaving", value: "soon", effect: "NoExecute", timeAdded: "2026-03-01T12:00:00Z" };

/** A node's first step stands for its drain. w-4 has no work. */
function rigOf({ config = {}, due = NAMES, staysUp = [], tainted = {} } = {}) {
  const objects = new Map();
  for (const name of [...NAMES, "w-4"])
    objects.set(`nodes/${name}`, { metadata: { name, resourceVersion: "1" }, spec: { taints: tainted[name] ?? [] } });
  const work = due.map((node) => ({ node, role: "worker", due: true, summary: "", staysUp: staysUp.includes(node) }));
  const rig = standIn({ config, objects, spec: { work, workDone: due.map(() => "") } });
  const { runner, engine, actions } = rig;
  const { kube } = runner.cluster;
  const { patch, list } = kube;
  const taintsOn = (name) => objects.get(`nodes/${name}`).spec.taints;
  const setTaints = (name, given) => {
    const { resourceVersion } = objects.get(`nodes/${name}`).metadata;
    objects.set(`nodes/${name}`, {
      metadata: { name, resourceVersion: `${resourceVersion}+` },
      spec: { taints: given },
    });
  };

  const beforeWrite = vi.fn();
  kube.patch = async (kind, ref, body) => {
    if (kind.plural !== "nodes") return patch(kind, ref, body);
    await beforeWrite(ref.name);
    const { resourceVersion } = objects.get(`nodes/${ref.name}`).metadata;
    if ((body.metadata?.resourceVersion ?? resourceVersion) !== resourceVersion) throw new ApiError(409, "modified");
    setTaints(ref.name, body.spec.taints);
  };
  const watched = vi.spyOn(runner.cache, "list").mockImplementation(list);
  actions.First.mockImplementation(taints.beforeDrain);
  return {
    ...rig,
    kube,
    watched,
    beforeWrite,
    taintsOn,
    setTaints,
    tainted: () => [...NAMES, "w-4"].filter((name) => taintsOn(name).some(({ key }) => key === OURS.key)),
    warnings: () => engine.warn.mock.calls.flat(),
    drain: (node) => runner.step(node, "First", []),
  };
}

async function begun(options?) {
  const rig = rigOf(options);
  expect(await rig.runner.begin()).toEqual({ status: "succeeded" });
  return rig;
}

describe("setting the taint", () => {
  test("covers the nodes still to drain, with two writes for each and no read of a node", async () => {
    const { runner, kube, tainted, drain, beforeWrite, warnings } = await begun();
    const reads = [vi.spyOn(kube, "get"), vi.spyOn(kube, "list")];
    const seen = [tainted()];
    for (const node of NAMES) {
      await drain(node);
      seen.push(tainted());
      await runner.step(node, "Second", []);
    }
    const plurals = reads.flatMap(({ mock }) => mock.calls.map(([kind]) => kind.plural));
    expect(await runner.finish([])).toEqual({ status: "succeeded" });
    expect(seen).toEqual([[], ["w-2", "w-3"], ["w-3"], []]);
    expect(beforeWrite.mock.calls.flat()).toEqual(["w-2", "w-3", "w-2", "w-3"]);
    expect(plurals.filter((plural) => !["leases", "namespaces"].includes(plural))).toEqual([
      "pods",
      "cephclusters",
      "pods",
    ]);
    expect(warnings()).toEqual([]);
  });

  test.each([
    ["when it is turned off", { config: { taintPendingNodes: "false" } }, []],
    ["with one node to do", { due: ["w-1"] }, []],
    ["on a node that stays up", { staysUp: ["w-2"] }, ["w-3"]],
  ])("is left out %s", async (_, options, expected) => {
    const { drain, tainted } = await begun(options);
    await drain("w-1");
    expect(tainted()).toEqual(expected);
  });

  test("is recorded in the order of the run, and not that of the API's list", async () => {
    const { runner, drain } = await begun({ due: ["w-1", "w-3", "w-2"] });
    await drain("w-1");
    expect(runner.record.tainted).toEqual(["w-3", "w-2"]);
  });

  test("comes after its entry in the journal", async () => {
    const { drain, beforeWrite, journal } = await begun();
    const noted = [];
    beforeWrite.mockImplementation(async () => noted.push((await journal())[0].tainted));
    await drain("w-1");
    expect(noted[0]).toEqual(["w-2", "w-3"]);
  });

  test("only warns if it is refused", async () => {
    const { runner, rollNode, beforeWrite, warnings } = await begun();
    beforeWrite.mockRejectedValue(new ApiError(400, "denied by a policy"));
    for (const node of NAMES) expect(await rollNode(node)).toEqual({ status: "succeeded" });
    await runner.finish([]);
    expect(warnings()).toEqual([expect.stringMatching(/w-2, w-3 could not be tainted: denied by a policy/)]);
  });

  test("sends nothing more once the run is cancelled", async () => {
    const { kube, drain, beforeWrite, cancel, tainted, warnings } = await begun({ due: ["w-1", "w-2"] });
    const { get } = kube;
    const read = new Promise((resolve) => {
      kube.get = async (kind, ref) => {
        if (kind.plural === "nodes" && !cancel.signal.aborted) resolve(cancel.abort(new Error("cancelled")));
        return get(kind, ref);
      };
    });
    beforeWrite.mockRejectedValueOnce(new Unreachable("no answer"));
    await Promise.all([drain("w-1"), read]);
    expect([beforeWrite.mock.calls.length, tainted()]).toEqual([1, []]);
    expect(warnings().join()).not.toContain("pods may move");
  });

  test("passes over Rook's storage nodes", async () => {
    const { objects, drain, tainted } = await begun();
    objects.set("cephclusters/a", { metadata: { name: "a" }, spec: { storage: { nodes: [{ name: "w-2" }] } } });
    await drain("w-1");
    expect(tainted()).toEqual(["w-3"]);
  });

  test.each([
    ["linstor-satellite", []],
    ["linstor-controller", []],
    ["database", ["w-2", "w-3"]],
  ])("with a pod of %s, is for %j", async (component, expected) => {
    const { kube, objects, drain, tainted, warnings } = await begun();
    const { list } = kube;
    objects.set("pods/a", pod("storage", "a", "w-4", { labels: { "app.kubernetes.io/component": component } }));
    kube.list = async (kind) => {
      const [, key, values] = /^(\S+) in \((.*)\)$/.exec(kind.labelSelector ?? "") ?? [];
      return (await list(kind)).filter(({ metadata }) => !key || values.split(",").includes(metadata.labels[key]));
    };
    await drain("w-1");
    expect([tainted(), warnings()]).toEqual([expected, []]);
  });

  test.each(["cephclusters", "rook-ceph-osd", "linstor"])("is left out if %s cannot be read", async (what) => {
    const { kube, drain, tainted, warnings } = await begun();
    const { list } = kube;
    kube.list = async (kind) => {
      if (`${kind.plural} ${kind.labelSelector}`.includes(what)) throw new Forbidden("cannot list");
      return list(kind);
    };
    expect([await drain("w-1"), tainted()]).toEqual([{ status: "succeeded" }, []]);
    expect(warnings()).toEqual([expect.stringMatching(/no node is tainted .* cannot list/)]);
  });
});

describe("another party's taint", () => {
  test("keeps every field, even under our key", async () => {
    const others = [THEIRS, { ...OURS, effect: "NoSchedule" }];
    const { runner, drain, taintsOn } = await begun({ tainted: { "w-2": others } });
    await drain("w-1");
    expect(taintsOn("w-2")).toEqual([...others, OURS]);
    await runner.finish([], "stopped");
    expect(taintsOn("w-2")).toEqual(others);
  });

  test("stays if it was set after our read", async () => {
    const { drain, beforeWrite, setTaints, taintsOn } = await begun();
    beforeWrite.mockImplementationOnce((name) => setTaints(name, [THEIRS]));
    await drain("w-1");
    expect(taintsOn("w-2")).toEqual([THEIRS, OURS]);
  });
});

describe("removing the taint", () => {
  test.each([
    ["a failure", ({ runner }) => runner.finish([], "it broke")],
    ["a pause", ({ runner }) => runner.finish([], "the window has closed", true)],
    ["a cancellation", ({ runner, cancel }) => (cancel.abort(new Error("cancelled")), runner.abandon())],
  ])("follows %s, however far the watch lags", async (_, end) => {
    const rig = await begun();
    rig.watched.mockResolvedValue(await rig.kube.list(nodes));
    await rig.drain("w-1");
    expect(rig.tainted()).toEqual(["w-2", "w-3"]);
    await end(rig);
    expect(rig.tainted()).toEqual([]);
  });

  test("follows a node that needed no drain", async () => {
    const { actions, rollNode, tainted } = await begun();
    await rollNode("w-1");
    actions.First.mockResolvedValue(undefined);
    await rollNode("w-2");
    expect(tainted()).toEqual(["w-3"]);
  });

  test("comes first in a run that finds one, even with the key off", async () => {
    const { tainted } = await begun({ config: { taintPendingNodes: false }, tainted: { "w-4": [OURS] } });
    expect(tainted()).toEqual([]);
  });

  test("is tried again at the end of a run that could not remove the one that it found", async () => {
    const { runner, beforeWrite, tainted } = rigOf({ due: [], tainted: { "w-4": [OURS] } });
    beforeWrite.mockRejectedValueOnce(new ApiError(400, "denied by a policy"));
    expect([await runner.begin(), tainted()]).toEqual([{ status: "succeeded" }, ["w-4"]]);
    await runner.finish([]);
    expect(tainted()).toEqual([]);
  });

  test.each([
    ["the write", ({ beforeWrite }, error) => beforeWrite.mockRejectedValue(error)],
    ["the list", ({ kube }, error) => vi.spyOn(kube, "list").mockRejectedValue(error)],
  ])("is left to the operator, with the command, if %s is refused", async (_, refuse) => {
    const rig = await begun();
    await rig.rollNode("w-1");
    await rig.rollNode("w-2");
    refuse(rig, new Forbidden("refused"));
    await rig.runner.finish([], "stopped");
    expect(rig.warnings()).toContain(
      "could not remove Paceline's taint from w-3: refused\n  The next update removes it. To do so now:\n" +
        "  kubectl taint nodes w-3 paceline.dev/pending-drain:PreferNoSchedule-",
    );
  });
});

test("the key is no safeguard, so an approval holds with it off", () => {
  expect(changedSafeguardNames(settings.parse({ taintPendingNodes: false }))).toEqual([]);
});

test("no forecast takes the taint for a refusal", () => {
  expect(repellingTaint({ spec: { taints: [OURS] } }, { spec: { tolerations: [] } })).toBeUndefined();
});
