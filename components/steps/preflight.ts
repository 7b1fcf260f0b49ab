import { resultOf } from "../../gates/framework/verdicts";
import { hasRepairableStores } from "../../gates/stores/catalogue";
import { inspectStores } from "../../gates/stores/inspect";
import { observe } from "../framework/observe";
import type { Attempt, IsDone, Run, Step } from "../framework/step";
import { requireOpenWindow } from "../framework/windows";
import { awaitedBy, gateTimeout, passPreGates } from "../gating/gates";
import { judgeRepairPods } from "./migrate/plan";
import { judgeTrial } from "./recover/trial-plan";

/** `prepare` may take long, so it comes before the gates. */
export function preflight(isDone: IsDone, prepare?: Step["perform"]): Step {
  return {
    name: "Preflight",
    async perform(run, attempt) {
      const { record } = attempt;
      if (!(await isDone(run, attempt))) {
        await requireOpenWindow(run, attempt);
        await prepare?.(run, attempt);
        await rehearseOwnPods(run, attempt);
        await passPreGates(run, attempt);
      }
      record.before ??= await run.retry(() => observe(run, record.node));
    },
  };
}

/** What admits them may have changed since the plan. */
function rehearseOwnPods(run: Run, attempt: Attempt): Promise<void> {
  const { settings } = run;
  return run.until(gateTimeout(run), async (view) => {
    const context = attempt.gateContext("pre");
    const reports = hasRepairableStores(settings) ? await inspectStores(view, context) : [];
    const findings = await Promise.all([
      judgeTrial(view, context, settings),
      judgeRepairPods(view, context, settings, reports),
    ]);
    return awaitedBy([resultOf("plan", findings.flat())]);
  });
}
