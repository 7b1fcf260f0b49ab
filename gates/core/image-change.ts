// What the versions and image gates share: each compares what a Talos node runs with what it is to run.
import type { MachineFacts, Target } from "../../cluster/machine";
import type { Finding, Turn } from "../gate";
import { askEach, type Look } from "../look";
import { noAnswer, subjectNames } from "./turn";

export type Machines = Map<string, MachineFacts | Error>;

export interface ImageChange {
  node: string;
  running: MachineFacts;
  target: Target;
}

/** Undefined unless the turn changes the image of Talos nodes. */
export async function readChanging(look: Look, turn: Turn): Promise<Machines | undefined> {
  if (look.cluster.machines.kind !== "talos" || !["upgrade", "rollback"].includes(turn.operation)) return undefined;
  return askEach([...subjectNames(turn)], (name) => look.facts(name));
}

export function judgeChanges(machines: Machines, turn: Turn, judge: (change: ImageChange) => Finding[]): Finding[] {
  return turn.subjects.flatMap(({ name: node, target }) => {
    const running = machines.get(node);
    if (running instanceof Error) return [noAnswer(node, running, turn)];
    return running && target ? judge({ node, running, target }) : [];
  });
}
