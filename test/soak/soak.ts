// Runs seeded scenarios one after another. They share a lab, and so a journal and a stack, until one fails.
import assert from "node:assert/strict";
import { ON_WORKERS_ONLY, runs } from "../drive";
import { type Lab, startLab } from "../lab";
import { budget, deployment, nodes } from "../lab/manifests";
import { lacksMonitoring } from "../lab/services/monitoring";
import { saveEvidence } from "./evidence";
import { faults } from "./faults";
import { requireNothingLeft } from "./leftovers";
import { Trial } from "./trial";

const PROGRAM = `
  module.exports = require("paceline/dist/stacks/program");
  if (process.env.WITH_UNRELATED_RESOURCE) {
    const create = "until [ -e fail-now ]; do sleep 0.1; done; exit 1";
    new (require("@pulumi/command").local.Command)("unrelated", { create });
  }`;

const CLUSTER = {
  nodes: [
    ...nodes("v1.13.7", "cp-1", "cp-2", "cp-3").map((node) => ({ ...node, ...ON_WORKERS_ONLY })),
    ...nodes("v1.13.7", "w-1", "w-2", "w-3"),
  ],
  longhorn: {
    volumes: [{ name: "db", replicas: ["w-1", "w-2"], attachedTo: "w-1" }],
    // Longhorn's own budgets would otherwise stand in for a gate that failed.
    settings: { "node-drain-policy": "always-allow" },
  },
  manifests: [deployment("web", 3), budget("web", { maxUnavailable: 1 }), deployment("writer", 1)],
  timing: { boot: 300 },
  main: "index.js",
  files: { "index.js": PROGRAM },
};

const TIMEOUTS = { drain: "20s", boot: "7s", recover: "25s", settle: "0s" };
const FENCES = [{ namespace: "default", name: "writer" }];
const FAULTS = Object.keys(faults);

/** Consecutive seeds go through every kind of fault. */
export const faultOf = (seed: number): string => FAULTS[seed % FAULTS.length];
export const seedFor = (fault: string): number => FAULTS.indexOf(fault);

export interface Outcome {
  seed: number | string;
  summary: string;
  failure?: string;
}

/** `gatesOff` is for showing that the soak can fail. */
export async function* soak(seeds: number[], gatesOff: string[] = []): AsyncGenerator<Outcome> {
  const gates = Object.fromEntries(gatesOff.map((gate) => [gate, { off: "to see the soak fail" }]));
  const monitoring = lacksMonitoring() ? undefined : { alertmanager: "{{alertmanager}}" };
  let lab: Lab | undefined;
  try {
    for (const seed of seeds) {
      lab ??= await startLab({ ...CLUSTER, ...(monitoring && { monitoring: {} }) });
      const trial = new Trial(lab, seed, { timeouts: TIMEOUTS, fences: FENCES, monitoring, gates });
      const since = lab.history().length;
      const failure = await endure(trial).catch(
        (error: Error) =>
          `${error.message}\nSee ${saveEvidence(String(seed), trial.lab.history().slice(since), trial.outputs)}`,
      );
      yield { seed, summary: [faultOf(seed), trial.nodes.join(" and "), ...trial.notes].join(", "), failure };
      if (!failure) continue;
      await lab.stop();
      lab = undefined;
    }
  } finally {
    await lab?.stop();
  }
}

async function endure(trial: Trial): Promise<undefined> {
  const { lab } = trial;
  const before = lab.report().nodes;
  await faults[faultOf(trial.seed)](trial);
  assert.deepEqual(lab.report().violations, []);

  // The documented recovery: mend the cause, and run `pulumi up` again.
  await lab.settle();
  const { exitCode, output } = await trial.start().done;
  assert.equal(exitCode, 0, `the recovery failed:\n${output.slice(output.indexOf("Diagnostics:"))}`);

  const { violations, nodes: after } = lab.report();
  assert.deepEqual(violations, []);
  for (const [name, { version, installs, cordoned }] of Object.entries(after)) {
    const isTarget = trial.nodes.includes(name);
    const expected = before[name].installs + (isTarget ? (trial.installsAllowed[name] ?? 1) : 0);
    assert.equal(version, isTarget ? trial.version : before[name].version, `the version of ${name}`);
    assert.equal(installs, expected, `the installs on ${name}`);
    assert(!cordoned, `${name} is still cordoned`);
  }
  await requireNothingLeft(lab);
  requireWholeRecord(trial);
  return undefined;
}

function requireWholeRecord({ lab, nodes: rolled, version }: Trial): void {
  const attempts = runs(lab).flatMap((run) => run.nodes);
  assert.deepEqual(
    [...runs(lab), ...attempts].filter(({ status }) => status === "running"),
    [],
  );
  for (const node of rolled) {
    const last = attempts.findLast((attempt) => attempt.node === node);
    assert.deepEqual([last.status, last.after.version], ["succeeded", version], `the record of ${node}`);
    assert.notEqual(last.before.version, version, `the record of ${node} has lost its "before"`);
    if (last.resumes === undefined) continue;
    const earlier = attempts.find((attempt) => attempt.node === node && attempt.run === last.resumes);
    assert.deepEqual(earlier?.before.fingerprints, last.before.fingerprints, `the interrupted attempt on ${node}`);
  }
}
