// Many runs on one stack: whether it slows down, and whether its state and journal stop growing.
import { statSync } from "node:fs";
import { join } from "node:path";
import type { V1ConfigMapList } from "@kubernetes/client-node";
import type { RunRecord } from "../../components/record/schema";
import type { Lab } from "../lab";
import { nodes } from "../lab/manifests";
import { observe, requireNoViolation } from "./observe";
import type { Options } from "./options";
import { atMost, compare, kilobytes, type Result, seconds, sum, table } from "./results";
import { FROM_VERSION, inLab, QUICK_TIMING, scaled } from "./scenarios";
import { UP } from "./tools";

const STATE = "state/.pulumi/stacks/paceline/lab.json";
const JOURNAL = "/api/v1/namespaces/kube-system/configmaps?labelSelector=paceline.dev/journal";
/** Allows for longer numbers in the records. */
const TOLERATED_GROWTH = 1.02;

async function rebootWorker(lab: Lab, number: number) {
  lab.setConfig({ operation: "reboot", request: `run-${number}`, nodes: ["w-1"], timeouts: { settle: "0s" } });
  const { from, to } = await observe(lab, () => lab.spawn("pulumi", UP));
  requireNoViolation(lab);
  if (lab.host("w-1").reboots !== number || (lab.outputs().runs as RunRecord[]).at(-1)?.number !== number)
    throw new Error(`Run ${number} did not reboot the worker and record it.`);
  const { items } = (await lab.kube<V1ConfigMapList>("GET", JOURNAL)).body;
  if (items.length === 0) throw new Error("The journal was not found.");
  return {
    number,
    time: to - from,
    state: statSync(join(lab.context.directory, STATE)).size,
    journal: sum(items.map(({ data }) => JSON.stringify(data).length)),
    entries: items.length,
  };
}

type Run = Awaited<ReturnType<typeof rebootWorker>>;

export async function repeatedRuns({ scale }: Options): Promise<Result> {
  const count = scaled(50, scale);
  const scenario = { nodes: nodes(FROM_VERSION, "cp-1", "w-1"), timing: QUICK_TIMING };
  const runs: Run[] = [];
  await inLab(`${count} runs`, scenario, async (lab) => {
    while (runs.length < count) runs.push(await rebootWorker(lab, runs.length + 1));
  });
  const [second, halfway, last] = [runs[1]!, runs[Math.ceil(count / 2) - 1]!, runs.at(-1)!];
  const growth = (key: "time" | "state" | "journal", earlier: Run, limit: number) => {
    const measure = `Run ${count} on one stack, against run ${earlier.number}: ${key}`;
    const quantity = { of: (run: Run) => run[key], format: key === "time" ? seconds : kilobytes };
    return compare(measure, [[last], [earlier]], quantity, atMost(limit));
  };
  const shown = runs.filter((run) => [second, halfway, last].includes(run) || run.number % 10 === 0);
  return {
    figures: [
      growth("time", second, 1.5),
      growth("state", halfway, TOLERATED_GROWTH),
      growth("journal", halfway, TOLERATED_GROWTH),
    ],
    details: [
      table(
        ["Run", "Time", "State, bytes", "Journal, bytes", "ConfigMaps"],
        shown.map(({ number, time, state, journal, entries }) => [number, seconds(time), state, journal, entries]),
      ),
    ],
  };
}
