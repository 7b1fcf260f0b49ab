// Runs in the dynamic provider's process, which lasts for one update. Only here is the cluster changed.
import { describeError } from "../../cluster/errors";
import { Conductor, type Outcome } from "../conductor";
import { runSpec } from "../spec";
import { Engine } from "./engine";
import { stepInputs, type StepResult } from "./protocol";

/** Lets the reply to a step that has just ended reach the engine. */
const LAST_REPLY_MS = 100;

const conductors = new Map<string, Conductor>();
let engine: Engine | undefined;
let inFlight = 0;

export async function perform(properties: unknown): Promise<{ result: string }> {
  const inputs = stepInputs.parse(properties);
  if (!inputs.due) return reply({ status: "succeeded" });

  engine ??= startEngine();
  engine.urn = inputs.row;
  inFlight += 1;
  try {
    const outcome = await dispatch(inputs, engine);
    const conductor = conductors.get(inputs.roll);
    const record = conductor?.run.record;
    const ending = inputs.step === "Finish" && { record, isJournalled: conductor?.isJournalled };
    return reply({ ...outcome, run: record?.number, ...ending });
  } catch (error) {
    // A step that throws would cost the stack its outputs.
    return reply({ status: "failed", message: describeError(error) });
  } finally {
    inFlight -= 1;
    await engine.flush();
    if (engine.signal.aborted) void windDown();
  }
}

async function dispatch(inputs: ReturnType<typeof stepInputs.parse>, supervisor: Engine): Promise<Outcome> {
  const { roll, step, node = "", spec, commands = [], reason, paused } = inputs;
  if (spec !== undefined) {
    const conductor = await Conductor.connect(runSpec.parse(JSON.parse(spec)), supervisor);
    conductors.set(roll, conductor);
    return conductor.begin();
  }
  const conductor = conductors.get(roll);
  if (step === "Finish") return (await conductor?.finish(commands, reason, paused)) ?? { status: "succeeded" };
  if (!conductor) throw new Error(`${step} was started without the lock. Use paceline:nodes in place of --target.`);
  return conductor.step(node, step, commands);
}

function reply(result: Omit<StepResult, "at">): { result: string } {
  return { result: JSON.stringify({ ...result, at: Date.now() }) };
}

function startEngine(): Engine {
  const started = new Engine();
  for (const signal of [started.signal, started.dismissal]) signal.addEventListener("abort", () => void windDown());
  return started;
}

/**
 * A step in flight cleans up after itself. Between steps nobody else would. Then the process must end by itself: the
 * engine waits five seconds for that at the end of every update, and nobody ends an orphan.
 */
async function windDown(): Promise<void> {
  if (inFlight > 0) return;
  inFlight += 1;
  for (const conductor of conductors.values()) await conductor.abandon();
  inFlight -= 1;
  if (engine?.dismissal.aborted) setTimeout(() => inFlight === 0 && process.exit(1), LAST_REPLY_MS);
}
