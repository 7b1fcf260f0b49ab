import type { Gate, Phase } from "../../gates/gate";
import type { Look } from "../../gates/look";
import { askGates, describeFinding, findingsWith, type GateResult } from "../../gates/verdicts";
import { chores } from "../chores";
import type { Attempt, Run } from "../step";
import type { Condition } from "../waiting";

/** A record is one ConfigMap, which holds at most 1 MiB. */
const FINDINGS_RECORDED = 20;

export async function tendChores(run: Run, look: Look): Promise<void> {
  for (const chore of chores) await chore.tend?.(run, look);
}

/** Throws if a gate blocks. Otherwise gives what the gates are waiting for. */
export function awaitedBy(results: GateResult[]): string | undefined {
  const blockers = findingsWith("block", results);
  if (blockers.length > 0) throw new Error(blockers.slice(0, FINDINGS_RECORDED).map(describeFinding).join("\n"));
  const [first, ...rest] = findingsWith("wait", results);
  return first && `${first.gate}: ${first.found}${rest.length > 0 ? ` (and ${rest.length} more)` : ""}`;
}

/** A condition that holds when the gates of a phase are clear. Their latest results go in the record. */
export function gatesClear(
  run: Run,
  attempt: Attempt,
  phase: Phase,
  more?: (look: Look) => Promise<GateResult>,
): Condition {
  return async (look) => {
    await tendChores(run, look);
    const results = [...(await askGates(run.gates, look, attempt.turn(phase))), ...(more ? [await more(look)] : [])];
    attempt.record.gates[phase] = results.map((result) => ({
      ...result,
      findings: result.findings.slice(0, FINDINGS_RECORDED),
    }));
    return awaitedBy(results);
  };
}

export function gateTimeout({ gates, settings }: Run): number {
  const asked = gates.gates.map((gate) => gate.patience?.(gates.settings[gate.name] ?? {}) ?? 0);
  return Math.max(settings.timeouts.recover, ...asked);
}

export function settleTime(run: Run, attempt: Attempt): number {
  const settles = (gate: Gate): boolean =>
    !!gate.settles && !!attempt.record.gates.post?.some((r) => r.gate === gate.name);
  return run.gates.gates.some(settles) ? run.settings.timeouts.settle : 0;
}
