import { isReady, nodes } from "../../cluster/kube/kinds";
import { findingsWith } from "../../gates/verdicts";
import { type Attempt, Pause, type Run, type Step, type Work } from "../step";
import { whyClosed } from "../windows";
import { gatesClear, gateTimeout } from "./gating";
import { observe } from "./observe";

const BEGAN_OUTSIDE = "this run began outside a window, only to finish a node that was out. Run `pulumi up` again.";

/** Whether an earlier attempt has already made the change, so that nothing disruptive is left to do. */
export type IsDone = (run: Run, attempt: Attempt) => Promise<boolean>;

/** `prepare` comes before the gates, which should be the last word. */
export function preflight(isDone: IsDone, prepare?: Step["perform"]): Step {
  return {
    name: "Preflight",
    async perform(run, attempt) {
      const { record } = attempt;
      if (!(await isDone(run, attempt))) {
        await requireOpenWindow(run, attempt);
        await prepare?.(run, attempt);
        await passPreGates(run, attempt);
      }
      record.before ??= await run.insist(() => observe(run, record.node));
    },
  };
}

export async function passPreGates(run: Run, attempt: Attempt): Promise<void> {
  await requireOpenWindow(run, attempt);
  await run.until(gateTimeout(run), gatesClear(run, attempt, "pre"));
  const warnings = findingsWith("warn", attempt.record.gates.pre ?? []).length;
  run.status(warnings > 0 ? `gates passed, with ${warnings} warning(s)` : "gates passed");
}

/** A node that is already out is finished whatever the time: leaving it out is the greater risk. */
export async function requireOpenWindow(run: Run, { work }: Attempt): Promise<undefined> {
  const closed =
    whyClosed(run.settings.windows, run.cluster.kube.now()) ?? (run.beganOutsideWindow ? BEGAN_OUTSIDE : undefined);
  if (closed && !(await isAlreadyOut(run, work))) throw new Pause(closed);
}

/** For a snapshot, a pull or a repair, which disrupt nothing and so need no clearance. */
export async function requireMayStart(run: Run): Promise<void> {
  await run.confirmLock();
  const closed = whyClosed(run.settings.windows, run.cluster.kube.now());
  if (closed) throw new Pause(closed);
}

export async function isAlreadyOut(run: Run, { node: name, resumes }: Work): Promise<boolean> {
  if (!resumes) return false;
  const node = await run.insist(() => run.cluster.kube.get(nodes, { name }));
  return !node || node.spec.unschedulable || !isReady(node);
}
