import { EventEmitter } from "node:events";
import { describe, expect, test, vi } from "vitest";
import { AccessDenied, Unreachable } from "../../../../cluster/util/errors";
import { until } from "../../../../components/framework/waiting";

function context(signal = new AbortController().signal, fresh: string[] = []) {
  const cache = Object.assign(new EventEmitter(), {
    list: async () => [],
    afresh: () => ({ list: async () => fresh }),
  });
  return { cluster: {}, cache, signal, status: vi.fn() };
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
    const condition = async (view) => (await view.list({})).at(0);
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
