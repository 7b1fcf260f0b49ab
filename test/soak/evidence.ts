import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import type { LabEvent } from "../lab";

/** Real processes do not repeat their timing, so a seed alone may not bring a failure back. Gives the folder. */
export function saveEvidence(name: string, history: LabEvent[], outputs: string[]): string {
  const folder = join(".paceline", "soak", name);
  mkdirSync(folder, { recursive: true });
  const lines = history.map(({ time, kind, node = "", text }) => `${time} ${kind} ${node} ${text}`);
  writeFileSync(join(folder, "history.log"), lines.join("\n"));
  writeFileSync(join(folder, "pulumi.log"), outputs.join("\n"));
  return folder;
}
