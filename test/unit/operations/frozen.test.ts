import { expect, test } from "vitest";
import { ActiveRun } from "../../../components/active-run";
import { settings } from "../../../components/settings";
import { ago, NOW } from "../gates/core/world";

const lease = (stack, renewed) => ({
  metadata: { annotations: { "paceline.dev/stack-id": stack } },
  spec: { holderIdentity: `${stack}#1`, renewTime: ago(renewed), leaseDurationSeconds: 180 },
});

/** Its Kubernetes client can only read. */
function frozenRun(found) {
  const cluster = { kube: { now: () => NOW, get: async () => found } };
  const spec = { stack: "ours", stackId: "ours", work: [], deferred: [] };
  const supervisor = { signal: new AbortController().signal, confirmAlive: async () => undefined };
  return Object.assign(new ActiveRun(cluster, settings.parse({}), {}, spec, supervisor), { frozen: true });
}

test.each([
  ["no Lease", undefined],
  ["another stack's expired Lease", lease("theirs", 200)],
  ["the Lease of this stack's last run", lease("ours", 5)],
])("a run that cannot write goes on with %s", async (_name, found) => {
  await expect(frozenRun(found).confirmLock()).resolves.toBeUndefined();
});

test("a run that cannot write stops at another stack's live Lease", async () => {
  await expect(frozenRun(lease("theirs", 5)).confirmLock()).rejects.toThrow("another roll is running");
});
