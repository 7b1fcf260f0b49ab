import type { ClusterView } from "../../gates/framework/cluster-view";
import type { Gate, Phase } from "../../gates/framework/gate";
import { askGates, describeFinding, findingsWith, type GateResult } from "../../gates/framework/verdicts";
import type { Attempt, Run } from "../framework/step";
import type { Condition } from "../framework/waiting";
import { requireOpenWindow } from "../framework/windows";
import { nodeHooks } from "../node-hooks";

/** A record is one ConfigMap, which holds at most 1 MiB. */
const FINDINGS_RECORDED = 20;

export async function pollNodeHooks(run: Run, view: ClusterView): Promise<void> {
  for (const hook of nodeHooks) await hook.onPoll?.(run, view);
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
  more?: (view: ClusterView) => Promise<GateResult>,
): Condition {
  return async (view) => {
    await pollNodeHooks(run, view);
    const results = [
      ...(await askGates(run.gates, view, attempt.gateContext(phase))),
      ...(more ? [await more(view)] : []),
    ];
    attempt.record.gates[phase] = results.map((result) => ({
      ...result,
      findings: result.findings.slice(0, FINDINGS_RECORDED),
    }));
    return awaitedBy(results);
  };
}

export function gateTimeout({ gates, settings }: Run): number {
  const asked = gates.gates.map((gate) => {
    const options = gates.settings[gate.name] ?? {};
    return gate.timeout?.(options) ?? gate.patience?.(options) ?? 0;
  });
  return Math.max(settings.timeouts.recover, ...asked);
}

export function settleTime(run: Run, attempt: Attempt): number {
  const settles = (gate: Gate): boolean =>
    !!attempt.record.gates.post?.some(
      (result) => result.gate === gate.name && (gate.settles || (gate.settlesOnWarning && result.verdict === "warn")),
    );
  return run.gates.gates.some(settles) ? run.settings.timeouts.settle : 0;
}

export async function passPreGates(run: Run, attempt: Attempt): Promise<void> {
  await requireOpenWindow(run, attempt);
  await run.until(gateTimeout(run), gatesClear(run, attempt, "pre"));
  const warnings = findingsWith("warn", attempt.record.gates.pre ?? []).length;
  run.status(warnings > 0 ? `gates passed, with ${warnings} warning(s)` : "gates passed");
}
