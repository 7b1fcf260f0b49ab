import { describe, expect, it } from "vitest";
import type { Fault } from "../scenario";
import { playCleanly, SMALL, UPGRADE } from "./rig";

const WRITER = { name: "db", kind: "Deployment", replicas: 1, prefers: "w-1", fenced: true } as const;
const killed = (from: Fault["at"]["from"]): Fault => ({ kind: "process is killed", at: { from } });
const attemptsOf = ({ updates }) => updates.at(-1).process.stack.outputs.runs.flatMap((run) => run.nodes);

describe("a run that is killed as it touches the node", () => {
  it("has journalled the facts from before its cordon", async () => {
    const [first] = attemptsOf(await playCleanly({ faults: [killed("cordon")] }));
    expect(first).toMatchObject({ status: "interrupted", unfinished: true, before: { version: "v1.13.7" } });
  });

  it("has journalled its install and the way back", async () => {
    const [first] = attemptsOf(await playCleanly({ faults: [killed("install")] }));
    expect(first).toMatchObject({
      status: "interrupted",
      command: { call: "install", outcome: "unknown" },
      rollbackPlan: { version: "v1.13.7" },
    });
  });
});

describe("a node that an earlier run left out", () => {
  it("is finished outside the window, and its writer started again", async () => {
    const { statuses, world } = await playCleanly({
      cluster: { ...SMALL, workloads: [WRITER] },
      wishes: [
        { ...UPGRADE, abandoned: true },
        { ...UPGRADE, outsideWindow: true },
      ],
      faults: [killed("install")],
    });
    expect(statuses).toEqual(["interrupted", "succeeded"]);
    expect(world.workloads[0].pods).toHaveLength(1);
  });
});

describe("a failed step", () => {
  it.each([
    ["installer fails", false],
    ["never Ready", true],
    ["unhealthy service", true],
    ["cannot attach", true],
  ] as const)("with a release whose flaw is %j leaves the node cordoned: %s", async (flaw, isCordoned) => {
    const { node, statuses, said } = await playCleanly({
      cluster: { ...SMALL, storage: true, flaws: { "v1.13.8": flaw } },
    });
    expect(statuses).toEqual(["failed"]);
    expect(node.cordonedBy !== undefined).toBe(isCordoned);
    expect(said[0]).toMatch(isCordoned ? /state: .*cordoned.*to resume:.*to roll back:/s : /in service.*to resume:/s);
  });

  it("leaves a node in service that is only slow to heal, and its resume does not drain it again", async () => {
    const { statuses, log } = await playCleanly({
      cluster: {
        ...SMALL,
        workloads: [{ name: "db", kind: "Deployment", replicas: 1, requires: "w-1", startSeconds: 65 }],
      },
      faults: [{ kind: "operator restarts", workload: "db", at: { from: "uncordon", call: "write lease", skip: 2 } }],
    });
    expect(statuses).toEqual(["failed", "succeeded"]);
    expect(log).not.toMatch(/update 2: (PATCH \/api\/v1\/nodes|POST .*eviction)/);
  });
});

it("a second stack that runs at once finds the Lease held, and changes nothing", async () => {
  const { log, said } = await playCleanly({ faults: [{ kind: "second stack runs", at: { from: "install" } }] });
  expect(said.join("\n")).toContain("the Lease is held by");
  expect(log).toContain("update 2 ends: failed");
  expect(log).not.toMatch(/update 2: /);
});

it("a node that goes down at any point of the survey is blocked by name", async () => {
  for (let skip = 0; skip < 24; skip++) {
    const { said } = await playCleanly({
      faults: [{ kind: "node dies", node: "w-1", seconds: 30, at: { from: "update", call: "ask", skip } }],
    });
    expect(said[0], `at call ${skip}`).toMatch(/w-1.*Nothing was changed/s);
  }
});

it("a stack waits out the Lease of another that was killed, and then finishes its node", async () => {
  const { statuses, said } = await playCleanly({
    faults: [
      { kind: "process is suspended", seconds: 60, meanwhile: "other stack", at: { from: "update" } },
      { kind: "process is killed", at: { from: "cordon" } },
    ],
  });
  expect(statuses).toEqual(["interrupted", "failed", "failed", "succeeded"]);
  expect(said[3]).toContain("has expired, and is taken over");
});

it("a node that someone uncordons during its install stays up, and its resume does not install again", async () => {
  const { statuses, said, log } = await playCleanly({
    faults: [{ kind: "operator uncordons", at: { from: "install", side: "after" } }],
  });
  expect(statuses).toEqual(["failed", "succeeded"]);
  expect(said[0]).toMatch(/someone has uncordoned w-1.*fix: Resume.*awaiting a reboot, Ready, in service/s);
  expect(log.match(/: upgrade w-1/g)).toHaveLength(1);
});

describe("a trial volume whose first request arrives after its retry", () => {
  const late = { kind: "call is slow", seconds: 30, at: { from: "trial volume", side: "before" } } as const;
  const cluster = { ...SMALL, storage: true };

  it("is removed as the run ends", async () => {
    const { statuses, log } = await playCleanly({ cluster, nodes: ["w-1", "w-2"], faults: [late] });
    expect(log.match(/DELETE \S+persistentvolumeclaims/g)).toHaveLength(3);
    expect(statuses).toEqual(["succeeded"]);
  });

  it("is removed by the next update if the run has ended, though no node is due", async () => {
    const { statuses, log } = await playCleanly({ cluster, wishes: [UPGRADE, UPGRADE], faults: [late] });
    expect(log).toMatch(/update 2: DELETE \S+persistentvolumeclaims/);
    expect(statuses).toEqual(["succeeded", "succeeded"]);
  });
});
