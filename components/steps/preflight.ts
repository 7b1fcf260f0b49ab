import { findingsWith } from "../../gates/verdicts";
import { type Attempt, Pause, type Run, type Step } from "../step";
import { closedUntil } from "../windows";
import { gatesClear, gateTimeout } from "./gating";
import { observe } from "./observe";

/** Whether an earlier attempt has already made the change, so that nothing disruptive is left to do. */
export type IsDone = (run: Run, attempt: Attempt) => Promise<boolean>;

export function preflight(isDone: IsDone): Step {
  return {
    name: "Preflight",
    async perform(run, attempt) {
      const { record } = attempt;
      if (!(await isDone(run, attempt))) await passPreGates(run, attempt);
      record.before ??= await run.insist(() => observe(run, record.node));
    },
  };
}

export async function passPreGates(run: Run, attempt: Attempt): Promise<void> {
  requireOpenWindow(run, attempt);
  await run.until(gateTimeout(run), gatesClear(run, attempt, "pre"));
  const warnings = findingsWith("warn", attempt.record.gates.pre ?? []).length;
  run.status(warnings > 0 ? `gates passed, with ${warnings} warning(s)` : "gates passed");
}

/** A node that is already out is finished whatever the time: leaving it out is the greater risk. */
export function requireOpenWindow(run: Run, { record }: Attempt): void {
  const opens = record.resumes === undefined ? closedUntil(run.settings.windows, run.cluster.kube.now()) : undefined;
  if (opens)
    throw new Pause(`no maintenance window is open. The next opens at ${opens.toISOString()}; run \`pulumi up\` then.`);
}
