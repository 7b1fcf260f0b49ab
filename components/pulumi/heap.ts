// By default V8 lets the heap grow to four times what is live, which doubles the memory of a large preview.
import { setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";

/** The limit costs a tenth of a preview's time, and saves a smaller cluster little. */
const MANY_NODES = 50;

export function limitHeapGrowth(nodes: number): void {
  if (nodes < MANY_NODES) return;
  setFlagsFromString("--heap-growing-percent=15");
  // The limit in force was set while Pulumi's SDK loaded, and only a collection sets the next.
  setFlagsFromString("--expose-gc");
  runInNewContext("globalThis.gc?.()");
}
