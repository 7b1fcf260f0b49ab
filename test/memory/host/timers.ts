// Node's ways of telling and passing time, on the simulated clock.
import { Handle, type Process } from "./process";
import { Controller, Signal } from "./signals";

export function timeGlobals(current: () => Process) {
  const now = (): number => current().clock.now;
  const cancel = (handle?: Handle): void => handle?.cancel();
  return {
    setTimeout: (act: () => void, milliseconds = 1) => current().after(Math.max(1, milliseconds), act),
    setInterval(act: () => void, milliseconds: number) {
      const [owner, handle] = [current(), new Handle()];
      const tick = (): void => {
        owner.after(milliseconds, tick, handle);
        act();
      };
      return owner.after(milliseconds, tick, handle);
    },
    clearTimeout: cancel,
    clearInterval: cancel,
    performance: { now: () => now() - current().startedAt },
    Date: class extends Date {
      static override now = now;
      constructor(time: number | string = now()) {
        super(time);
      }
    },
    AbortController: Controller,
    AbortSignal: {
      any: Signal.any,
      timeout(milliseconds: number) {
        const deadline = new Controller();
        current().after(milliseconds, () => deadline.abort(new DOMException("timed out", "TimeoutError")));
        return deadline.signal;
      },
    },
  };
}

export function timersPromises(current: () => Process) {
  return {
    setTimeout: (milliseconds: number, value?: unknown, { signal }: { signal?: AbortSignal } = {}) =>
      new Promise((resolve, reject) => {
        const abort = (): void => {
          handle.cancel();
          reject(signal?.reason);
        };
        const handle = current().after(milliseconds, () => {
          signal?.removeEventListener("abort", abort);
          resolve(value);
        });
        if (signal?.aborted) abort();
        else signal?.addEventListener("abort", abort);
      }),
  };
}
