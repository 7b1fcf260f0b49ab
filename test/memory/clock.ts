// Simulated time. Nothing happens between two events, so the clock jumps from one to the next.

export const EPOCH = Date.parse("2027-03-06T02:00:00Z");
export const SECOND = 1_000;
export const MINUTE = 60 * SECOND;

const EVENTS_PER_TURN = 64;

export interface Timer {
  at: number;
  /** Cleared to cancel it. */
  act?: () => void;
}

export class Clock {
  now = EPOCH;
  /** The next is last. */
  private readonly timers: Timer[] = [];

  after(milliseconds: number, act: () => void): Timer {
    const timer = { at: this.now + Math.max(0, Math.ceil(milliseconds)), act };
    let place = this.timers.length;
    while (place > 0 && this.timers[place - 1]!.at <= timer.at) place--;
    this.timers.splice(place, 0, timer);
    return timer;
  }

  sleep(milliseconds: number): Promise<void> {
    return new Promise((resolve) => this.after(milliseconds, resolve));
  }

  /** Each event has an immediate of its own, so that all the promises which it settles run before the next. */
  run<Result>(work: Promise<Result>): Promise<Result> {
    return new Promise((resolve, reject) => {
      let isOver = false;
      void work.then(resolve, reject).finally(() => (isOver = true));
      const step = (): void => {
        if (isOver) return;
        try {
          this.fireNext();
          setImmediate(step);
        } catch (error) {
          isOver = true;
          reject(error);
        }
      };
      for (let count = 0; count < EVENTS_PER_TURN; count++) setImmediate(step);
    });
  }

  private fireNext(): void {
    let timer = this.timers.pop();
    while (timer && !timer.act) timer = this.timers.pop();
    if (!timer) throw new Error("the simulation is waiting for something that nothing will bring about");
    this.now = timer.at;
    timer.act?.();
  }
}
