// Node's own AbortController costs more than a whole simulated call, and the product makes several for each.
import { EventEmitter } from "node:events";

const ABORTED = new DOMException("This operation was aborted", "AbortError");

export class Signal extends EventEmitter {
  aborted = false;
  reason: unknown;
  private readonly dependants: Signal[] = [];

  static any(sources: Signal[]): Signal {
    const joint = new Signal();
    for (const source of sources) {
      if (source.aborted) joint.abort(source.reason);
      else source.dependants.push(joint);
    }
    return joint;
  }

  abort(reason: unknown): void {
    if (this.aborted) return;
    Object.assign(this, { aborted: true, reason });
    this.emit("abort");
    for (const dependant of this.dependants) dependant.abort(reason);
  }

  throwIfAborted(): void {
    if (this.aborted) throw this.reason;
  }

  addEventListener(type: string, listener: () => void): void {
    this.setMaxListeners(0).on(type, listener);
  }

  removeEventListener(type: string, listener: () => void): void {
    this.off(type, listener);
  }
}

export class Controller {
  readonly signal = new Signal();

  abort(reason: unknown = ABORTED): void {
    this.signal.abort(reason);
  }
}
