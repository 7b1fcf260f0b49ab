// One `pulumi up`: its timers, and the ways in which it can be stopped.
import type { Clock, Timer } from "../clock";
import { Controller } from "./signals";

/** What Pulumi keeps between updates. */
export interface Stack {
  id: string;
  resources: Map<string, Record<string, unknown>>;
  outputs: Record<string, unknown>;
}

/** Stands where Node has a Timeout. */
export class Handle {
  timer?: Timer;

  cancel(): void {
    if (this.timer) this.timer.act = undefined;
  }

  unref(): this {
    return this;
  }
}

export class Process {
  readonly startedAt: number;
  endedAt?: number;
  hasCalled = false;
  /** When the API server last answered it. Absent if its last call there failed. */
  lastLookAt?: number;
  /** Ctrl-C, as the provider hears it. */
  readonly cancellation = new Controller();
  stepsInFlight = 0;
  readonly messages: string[] = [];
  readonly ended: Promise<void>;
  private announceEnd = (): void => {};
  private wakesAt = 0;

  constructor(
    readonly name: string,
    readonly clock: Clock,
    readonly stack: Stack,
    readonly config: Record<string, unknown>,
  ) {
    this.startedAt = clock.now;
    this.ended = new Promise((resolve) => (this.announceEnd = resolve));
  }

  /** Everything that reaches the product comes through here, so that a dead or suspended process hears nothing. */
  after(milliseconds: number, act: () => void, handle = new Handle()): Handle {
    const fire = (): void => {
      if (this.endedAt !== undefined) return;
      if (this.clock.now >= this.wakesAt) act();
      else handle.timer = this.clock.after(this.wakesAt - this.clock.now, fire);
    };
    handle.timer = this.clock.after(milliseconds, fire);
    return handle;
  }

  suspend(milliseconds: number): void {
    this.wakesAt = Math.max(this.wakesAt, this.clock.now + milliseconds);
  }

  end(): void {
    this.endedAt ??= this.clock.now;
    this.announceEnd();
  }
}
