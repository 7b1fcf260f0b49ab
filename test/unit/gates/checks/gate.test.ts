import { describe, expect, it } from "vitest";
import { checksGate } from "../../../../gates/checks/gate";
import { selector, selectorText } from "../../../../gates/checks/selector";
import { lines, node, standIn } from "../../stand-ins/api";

const type = { apiVersion: "example.org/v1", kind: "Mover" };
const mover = (name, status, metadata = {}) => ({ ...type, metadata: { namespace: "a", name, ...metadata }, status });
const sync = (status) => ({
  conditions: [
    { type: "Other", status: "True" },
    { type: "Copying", status },
  ],
});

async function ask(objects, check, context = {}, server = {}) {
  const api = await standIn([type, ...objects], server);
  return api.ask(checksGate, context, { list: [{ ...type, expr: "status.done", ...check }] });
}

describe("an expression", () => {
  it.each([
    [`status.conditions.filter(c, c.type == "Copying").all(c, c.status == "False")`, sync("False"), sync("True")],
    [`status.conditions.exists(c, c.type == 'Copying' && c.status == 'True')`, sync("True"), sync("False")],
    [`has(status.live) || status.idle`, { live: {} }, { idle: false }],
    [`!(status.step in ['One', 'Two'])`, { step: "Three" }, { step: "Two" }],
    [`status.step != "One" || status.fit == "yes"`, { step: "Two" }, { step: "One", fit: "no" }],
    [`status.step in ["One", 1]`, { step: 1 }, { step: 2 }],
    [`status.ready + 1 >= status.wanted`, { ready: 2, wanted: 3 }, { ready: 1, wanted: 3 }],
    [`status.ready / 2 == 1`, { ready: 3 }, { ready: 4 }],
    [`status.sizes.all(n, n % 2 == 0)`, { sizes: [2, 4] }, { sizes: [2, 3] }],
    [`status.share < 1`, { share: 0.5 }, { share: 1.5 }],
    [`status.constructor == "a"`, { constructor: "a" }, { constructor: "b" }],
    [`!has(status.step)`, undefined, { step: "One" }],
    [`object.kind == "Mover" && object.metadata.name == "good"`, {}, {}],
  ])("%s names only the object that fails it", async (expr, good, bad) => {
    expect(await ask([mover("good", good)], { expr })).toEqual([]);
    expect(lines(await ask([mover("good", good), mover("bad", bad)], { expr }))).toEqual([
      `wait: check list[0] does not hold for Mover a/bad: ${expr}`,
    ]);
  });

  it("waits for a field that is not there yet", async () => {
    expect(lines(await ask([mover("new")], { description: "copies done" }))).toEqual([
      `wait: check "copies done" does not hold for Mover a/new (No such key: done): status.done`,
    ]);
  });

  it("blocks when it gives something other than true or false", async () => {
    expect(await ask([mover("m", { done: "yes" })], {})).toMatchObject([{ verdict: "block" }]);
  });

  it("never quotes a Secret's value", async () => {
    const secret = { apiVersion: "v1", kind: "Secret", metadata: { namespace: "a", name: "s" }, data: { k: "aHVzaA" } };
    const findings = await ask([secret], { apiVersion: "v1", kind: "Secret", expr: "status[object.data.k] == 1" });
    expect(findings).toMatchObject([{ verdict: "wait" }]);
    expect(JSON.stringify(findings)).not.toContain("aHVzaA");
  });
});

describe("the choice of objects", () => {
  const objects = [
    mover("x", { done: true }, { labels: { tier: "gold" } }),
    mover("y", { done: false }, { namespace: "b" }),
  ];

  it.each([
    [{}, "does not hold for Mover b/y"],
    [{ namespace: "a" }, undefined],
    [{ namespace: "empty" }, undefined],
    [{ name: "x", namespace: "a", kind: "mover" }, undefined],
    [{ name: "x", namespace: "b" }, "no Mover in b is named x"],
    [{ labelSelector: { matchLabels: { tier: "gold" } } }, undefined],
    [{ labelSelector: { matchLabels: { tier: "tin" } } }, "no Mover matches its labelSelector"],
  ])("%j", async (check, found) => {
    expect(await ask(objects, check)).toMatchObject(
      found ? [{ verdict: "wait", found: expect.stringContaining(found) }] : [],
    );
  });

  it("ignores the namespace of a kind that has none", async () => {
    const check = { apiVersion: "v1", kind: "Node", namespace: "a", expr: "object.spec.unschedulable" };
    expect(await ask([node("w-1")], check)).toMatchObject([{ verdict: "wait" }]);
  });

  it("blocks a preview on a kind that is not served, and suggests the nearest", async () => {
    const [finding] = await ask([], { kind: "Movers" }, { survey: true });
    expect(finding).toMatchObject({ verdict: "block", fix: expect.stringContaining('Did you mean "Mover"?') });
    expect(await ask([], { apiVersion: "example.org/v2" })).toMatchObject([{ verdict: "wait" }]);
  });

  it("blocks when the objects may not be listed", async () => {
    expect(await ask([], {}, {}, { forbidden: ["movers"] })).toMatchObject([{ verdict: "block" }]);
  });

  it("asks for a kind's plural once, and keeps a name from becoming a second selector", async () => {
    const api = await standIn([type]);
    const settings = { list: [{ ...type, name: "a,b=c", expr: "true" }] };
    for (const phase of ["pre", "post"]) await api.ask(checksGate, { phase }, settings);
    expect(api.requests.filter((url) => url.pathname === "/apis/example.org/v1")).toHaveLength(1);
    expect(api.requests.find((url) => url.pathname.endsWith("movers")).searchParams.get("fieldSelector")).toBe(
      "metadata.name=a\\,b\\=c",
    );
  });

  it("writes every form of selector", () => {
    const matchExpressions = [
      { key: "b", operator: "In", values: ["x", 2] },
      { key: "c", operator: "NotIn", values: ["y"] },
      { key: "example.org/d", operator: "Exists" },
      { key: "e", operator: "DoesNotExist" },
    ];
    expect(selectorText(selector.parse({ matchLabels: { a: true }, matchExpressions }))).toBe(
      "a=true,b in (x,2),c notin (y),example.org/d,!e",
    );
  });
});

describe("an excused node", () => {
  const unmet = mover("m", { done: false });

  it("is not kept out by a check that its absence may fail", async () => {
    const findings = await ask([unmet], {}, { excused: ["w-1"] });
    expect(findings).toMatchObject([{ verdict: "warn" }]);
  });

  it("excuses nothing once it is back, nor a kind that is missing", async () => {
    expect(await ask([unmet], {}, { phase: "post", excused: ["w-1"] })).toMatchObject([{ verdict: "wait" }]);
    expect(await ask([], { kind: "Other" }, { excused: ["w-1"] })).toMatchObject([{ verdict: "wait" }]);
  });
});

describe("the config", () => {
  it.each([
    [{ expr: "status.a ==" }, "expr", "not valid CEL"],
    [{ expr: "spec.a == 1" }, "expr", "Unknown variable: spec"],
    [{ expr: "1 + 1" }, "expr", "gives int"],
    [{ expr: " " }, "expr", "not valid CEL"],
    [{ apiVersion: "../v1" }, "apiVersion", "such as v1"],
    [{ name: "x", labelSelector: {} }, "labelSelector", "not both"],
    [{ labelSelector: { matchLabels: { a: "b,c" } } }, "a", "not a valid label value"],
    [{ labelSelector: { matchExpressions: [{ key: "a", operator: "In" }] } }, "values", "give values"],
  ])("refuses %j", (check, field, message) => {
    const { error } = checksGate.options.safeParse({ list: [{ ...type, expr: "true", ...check }] });
    expect(error.issues.map((issue) => [issue.path.at(-1), issue.message])).toEqual([
      [field, expect.stringContaining(message)],
    ]);
  });

  it("reads nothing when there are no checks", async () => {
    const api = await standIn([]);
    expect(await api.ask(checksGate, {}, { list: [null] })).toBeUndefined();
    expect(api.requests).toEqual([]);
  });

  it("asks for the longest of the timeouts", () => {
    const list = ["5m", "1h", undefined].map((timeout) => ({ ...type, expr: "true", timeout }));
    expect(checksGate.timeout(checksGate.options.parse({ list }))).toBe(3_600_000);
  });
});

it("a check on nodes sees every taint but Paceline's own", async () => {
  const ours = { key: "paceline.dev/pending-drain", effect: "PreferNoSchedule" };
  const theirs = { key: "dedicated", effect: "PreferNoSchedule" };
  const objects = [[ours], [ours, theirs]].map((taints, index) => ({ ...node(`w-${index + 1}`), spec: { taints } }));
  const failing = async (expr) => lines(await ask(objects, { apiVersion: "v1", kind: "Node", expr }));
  expect(await failing("!has(object.spec.taints)")).toEqual([expect.stringContaining("for Node w-2:")]);
  expect(await failing("!has(object.spec.taints) || size(object.spec.taints) == 1")).toEqual([]);
});
