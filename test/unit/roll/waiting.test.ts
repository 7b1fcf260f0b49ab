import { EventEmitter } from "node:events";
import { afterEach, describe, expect, test, vi } from "vitest";
import { AccessDenied, Unreachable } from "../../../cluster/errors";
import { ActiveRun } from "../../../components/active-run";
import { LEASE_MS } from "../../../components/lease";
import { settings } from "../../../components/settings";
import { until } from "../../../components/waiting";

function context(signal = new AbortController().signal, fresh: string[] = []) {
  const mirror = Object.assign(new EventEmitter(), { list: async () => [] });
  return { cluster: { kube: { list: async () => fresh } }, mirror, signal, status: vi.fn() };
}

describe("a wait", () => {
  test("outlasts a lost API, but not refused credentials", async () => {
    const condition = vi.fn().mockRejectedValueOnce(new Unreachable("gone")).mockResolvedValue(undefined);
    await until(context(), 60_000, condition);
    expect(condition).toHaveBeenCalledTimes(2);
    await expect(until(context(), 60_000, () => Promise.reject(new AccessDenied("no")))).rejects.toThrow("no");
  });

  test("never takes a lost API for a pass", async () => {
    await expect(until(context(), 0, () => Promise.reject(new Unreachable("gone")))).rejects.toThrow(/gave up.*gone/);
  });

  test("does not trust a stale watch when it clears the way for a disruption", async () => {
    const condition = async (look) => (await look.list({})).at(0);
    await until(context(undefined, ["w-2"]), 0, condition);
    await expect(until(context(undefined, ["w-2"]), 0, condition, { confirm: true })).rejects.toThrow(
      "waiting for w-2",
    );
  });

  test("starts its settling time again after a relapse", async () => {
    const answers = [undefined, "a replica"];
    const looks: number[] = [];
    const condition = async () => (looks.push(performance.now()), answers.shift());
    await until(context(), 60_000, condition, { steadyFor: () => 200 });
    expect(performance.now() - looks[2]).toBeGreaterThanOrEqual(200);
  });

  test("ends on cancellation even while a call hangs", async () => {
    const cancel = new AbortController();
    const waiting = until(context(cancel.signal), 60_000, () => new Promise(() => undefined));
    cancel.abort(new Error("cancelled"));
    await expect(waiting).rejects.toThrow("cancelled");
  });
});

describe("the lock", () => {
  afterEach(() => vi.useRealTimers());

  async function lockedRun() {
    const store = { lease: undefined };
    const write = async (_kind, ...args) => {
      const { metadata, spec } = args.at(-1);
      store.lease = { metadata: { ...store.lease?.metadata, ...metadata }, spec: { ...store.lease?.spec, ...spec } };
    };
    const kube = {
      now: () => new Date(),
      transport: {},
      get: async () => store.lease,
      list: async () => [],
      create: write,
      patch: write,
    };
    const supervisor = { signal: new AbortController().signal, confirmAlive: vi.fn(), status() {}, warn() {} };
    const spec = { stack: "p/s", stackId: "1", work: [], deferred: [] };
    const run = new ActiveRun({ kube, close() {} }, settings.parse({}), {}, spec, supervisor);
    await run.takeLock();
    await run.confirmLock();
    return { run, store, supervisor };
  }

  test("is lost when the Lease has passed to another holder", async () => {
    const { run, store } = await lockedRun();
    store.lease.spec.holderIdentity = "p/other#1";
    await expect(run.confirmLock()).rejects.toThrow("the Lease has passed to stack p/other");
    expect(run.holdsLock).toBe(false);
  });

  test("is lost by a process that slept past it, even if nobody took it", async () => {
    const { run } = await lockedRun();
    vi.useFakeTimers({ toFake: ["Date"], now: Date.now() + LEASE_MS + 1_000 });
    await expect(run.confirmLock()).rejects.toThrow("suspended");
  });

  test("allows nothing once the engine has died", async () => {
    const { run, supervisor } = await lockedRun();
    supervisor.confirmAlive.mockRejectedValue(new Error("the engine has died"));
    await expect(run.confirmLock()).rejects.toThrow("died");
  });
});
