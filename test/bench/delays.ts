// How long after a condition clears a tool acts on it, by the lab's events alone.
import type { LabEvent } from "../lab/referee";

export const CONDITIONS = {
  drained: "From its pods' end to the next call to the node",
  back: "From the node being Ready to its uncordon",
  healed: "From the last rebuilt replica to the next node's cordon",
};

/** In milliseconds. */
export type Delays = Record<keyof typeof CONDITIONS, number>;

/**
 * For the first node of a roll of two or more. `isWorkload` is asked of a pod's `namespace/name`. Throws if the tool
 * went on before a condition had cleared, since that is no short delay.
 */
export function noticingDelays(history: LabEvent[], isWorkload: (pod: string) => boolean): Delays {
  const cordon = history.findIndex(({ kind }) => kind === "cordon");
  const node = history[cordon]?.node;
  const nextCordon = history.findIndex((event) => event.kind === "cordon" && event.node !== node);
  if (nextCordon < 0) throw new Error("The lab's history has no second cordon.");
  const turn = history.slice(cordon, nextCordon).filter((event) => event.node === node);
  const all = (kind: string) => turn.filter((event) => event.kind === kind);
  const between = (what: string, cleared?: LabEvent, acted?: LabEvent) => {
    if (!cleared || !acted || history.indexOf(acted) < history.indexOf(cleared))
      throw new Error(`The roll was not seen to wait until ${what}.`);
    return acted.time - cleared.time;
  };

  const emptied = all("pod-stop").findLast(({ text }) => isWorkload(text));
  const call = all("change").find((event) => emptied && turn.indexOf(event) > turn.indexOf(emptied));
  const rebuilt = all("rebuilt").length < all("rebuild").length ? undefined : all("rebuilt").at(-1);
  return {
    drained: between("the node was empty", emptied, call),
    back: between("the node was Ready", all("ready")[0], all("uncordon")[0]),
    healed: between("its replicas were rebuilt", rebuilt, history[nextCordon]),
  };
}
