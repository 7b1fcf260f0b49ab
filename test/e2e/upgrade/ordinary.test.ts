import { statSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import {
  attemptOn,
  expectNoChange,
  holdsLease,
  lastRun,
  previews,
  rolls,
  runs,
  storedState,
  taintedNodes,
} from "../../drive";
import { sharedFixture, step } from "../../fixtures";
import { type Lab, startLab, withLab } from "../../lab";
import { budget, deployment, job, nodes } from "../../lab/manifests";

const NAMES = ["cp-1", "cp-2", "cp-3"];
const each = (state: object) => Object.fromEntries(NAMES.map((name) => [name, state]));

describe("an ordinary untidy cluster", () => {
  let lab: Lab;
  let printed = "";

  sharedFixture(
    async () => {
      const apart = { labelSelector: { matchLabels: { app: "spread" } }, topologyKey: "kubernetes.io/hostname" };
      const agent = deployment("agent", 0);
      lab = await startLab({
        nodes: nodes("v1.13.7", ...NAMES),
        longhorn: {
          volumes: [
            { name: "db", replicas: NAMES, attachedTo: "cp-1" },
            { name: "archive", replicas: NAMES },
          ],
        },
        cnpg: { clusters: [{ name: "pg", instances: NAMES, pinned: true }] },
        manifests: [
          deployment("broken", 1, {}, "crash-loop"),
          job("migration"),
          deployment("spread", 3, {
            affinity: { podAntiAffinity: { requiredDuringSchedulingIgnoredDuringExecution: [apart] } },
          }),
          budget("spread", { maxUnavailable: 1 }),
          deployment("cache", 3, { volumes: [{ name: "scratch", emptyDir: {} }] }),
          { ...agent, kind: "DaemonSet", spec: { ...agent.spec, replicas: undefined } },
        ],
        config: { version: "v1.13.9", timeouts: { settle: "0s" } },
      });
    },
    () => lab?.stop(),
  );

  test("is previewed, rolled, left alone and destroyed", async () => {
    await step("previews clean", () =>
      expectNoChange(lab, async () => {
        printed += await previews(lab);
        expect(printed.replace(/warning: using .* from \$PATH.*/g, "")).not.toMatch(/warning|error/);
      }),
    );

    await step("rolls, though the API vanishes in mid-drain, and evicts the pods that kubectl would", async () => {
      const [, first] = /1\. +(\S+)/.exec(printed)!;
      const dryRun = ["--dry-run=client", "--ignore-daemonsets", "--delete-emptydir-data"];
      const kubectl = await lab.run("kubectl", ["drain", first, ...dryRun]);
      const expected = [...kubectl.output.matchAll(/evicting pod (\S+)/g)].map(([, name]) => name).sort();
      lab.api.fault({ kind: "vanish", match: "/eviction", skip: 1, for: "3s" });

      printed += await rolls(lab);
      expect(printed).toContain("the Kubernetes API does not answer");
      expect(lab.report()).toMatchObject({
        violations: [],
        nodes: each({ version: "v1.13.9", installs: 1, reboots: 1, cordoned: false }),
      });
      expect(await holdsLease(lab)).toBe(false);
      expect(lastRun(lab).tainted).toEqual(
        lastRun(lab)
          .summary.slice(1)
          .map(({ node }) => node),
      );
      expect(await taintedNodes(lab)).toEqual([]);

      const events = lab.history();
      const firstDrain = events.slice(
        0,
        events.findIndex(({ kind }) => kind === "uncordon"),
      );
      const evicted = firstDrain.flatMap(
        ({ text }) => /namespaces\/(.*)\/pods\/(.*)\/eviction$/.exec(text)?.slice(1).join("/") ?? [],
      );
      expect(expected.length).toBeGreaterThan(3);
      expect([...new Set(evicted)].sort()).toEqual(expected);
      expect(evicted.at(-1)).toContain("instance-manager");

      // Of its three pods, only those that began on the first node move twice.
      const movesOf = (some: typeof events) =>
        new Set(some.flatMap(({ text }) => /cache-.*\/eviction$/.exec(text) ?? [])).size;
      expect(movesOf(events)).toBe(3 + movesOf(firstDrain));

      const pulledAt = events.filter(({ kind }) => kind === "pull").slice(0, 3);
      expect(pulledAt.map(({ node }) => node).sort()).toEqual(NAMES);
      expect(pulledAt[2].time).toBeLessThanOrEqual(events.find(({ kind }) => kind === "cordon")!.time);
    });

    await step("records each node's evidence, and no address", () => {
      const record = attemptOn(lab, "cp-2");
      expect(record).toMatchObject({
        status: "succeeded",
        before: { version: "v1.13.7", schematic: expect.stringMatching(/^[0-9a-f]{64}$/) },
        after: { version: "v1.13.9", schematic: record.before.schematic, bootId: lab.host("cp-2").bootId },
        command: { call: "install", method: "lifecycle", outcome: "succeeded", exitCode: 0 },
        rollbackPlan: { version: "v1.13.7" },
      });
      expect(record.before.bootId).not.toBe(record.after.bootId);
      expect(Object.keys(record.gates).sort()).toEqual(["post", "pre", "return"]);
      expect(record.postconditions).toContainEqual({ name: "storage attaches", held: true });
      expect(statSync(join(lab.projectDir, lastRun(lab).snapshot.path)).mode & 0o777).toBe(0o600);
      expect(printed + storedState(lab)).not.toMatch(/127\.0\.[12]\.\d/);
    });

    await step("a second update touches nothing", () =>
      expectNoChange(lab, async () => {
        await rolls(lab, "--expect-no-changes");
        expect(runs(lab)).toHaveLength(1);
      }),
    );

    await step("after a node is put back by hand, an update rolls just that node", async () => {
      const { bootId, address } = lab.host("cp-2");
      await lab.run("kubectl", ["drain", "cp-2", "--ignore-daemonsets", "--delete-emptydir-data"]);
      await lab.run("talosctl", ["-n", address, "rollback"]);
      await lab.until("cp-2 to return", () => lab.host("cp-2").up && lab.host("cp-2").bootId !== bootId);
      await lab.run("kubectl", ["uncordon", "cp-2"]);
      await lab.settle();

      await rolls(lab);
      expect(lastRun(lab).summary).toEqual([{ node: "cp-2", status: "succeeded", from: "v1.13.7", to: "v1.13.9" }]);
      expect(lab.report()).toMatchObject({
        violations: [],
        nodes: { ...each({ installs: 1 }), "cp-2": { installs: 2 } },
      });
    });

    await step("refresh and destroy never disturb a node", () =>
      expectNoChange(lab, async () => {
        for (const command of ["refresh", "destroy"]) {
          const { exitCode, output } = await lab.run("pulumi", [command, "--yes", "--skip-preview"]);
          expect(exitCode, output).toBe(0);
        }
      }),
    );
  });
});

test("waits for each rebuild on the cluster whose volumes an unpaced roll loses", () =>
  withLab("test/scenarios/slow-rebuild.yaml", async (lab) => {
    lab.setConfig({ ...lab.context.scenario.config, timeouts: { settle: "0s" } });
    expect(await rolls(lab)).toMatch(/waiting for longhorn: .* rebuilding, \d+%/);
    const upgraded = { version: "v1.13.9", installs: 1 };
    expect(lab.report()).toMatchObject({ violations: [], nodes: { "w-1": upgraded, "w-2": upgraded } });
  }));
