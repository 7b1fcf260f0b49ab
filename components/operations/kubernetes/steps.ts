import { isDeepStrictEqual } from "node:util";
import { nodes, pods } from "../../../cluster/kube/kinds";
import { deadline } from "../../../cluster/util/deadline";
import { formatDuration } from "../../../cluster/util/text";
import { ClusterView } from "../../../gates/framework/cluster-view";
import { when } from "../../../gates/framework/permissions";
import { resultOf } from "../../../gates/framework/verdicts";
import {
  awaitedComponents,
  judgeSkew,
  type KubeComponent,
  readComponents,
  titleOf,
  versionsOf,
} from "../../../gates/kubernetes/components";
import { REMOVED_API_RULES } from "../../../gates/kubernetes/removals";
import { awaitMayUpgradeKubernetes, upgradeKubernetes } from "../../disruption";
import type { Attempt, Run, Step } from "../../framework/step";
import { awaitedBy, gatesClear, passPreGates, settleTime } from "../../gating/gates";
import { awaitPostcondition } from "../../gating/postconditions";

/** talosctl announces each component before it first changes it. */
const ANNOUNCEMENT = /^updating /;
const LINES_IN_A_FAILURE = 12;

const upgradeAll: Step = {
  name: "Upgrade",
  reads: [nodes, pods],
  permissions: ({ optIn }) => when(optIn?.removedApis, ...REMOVED_API_RULES),
  async perform(run, attempt) {
    const version = attempt.work.target?.version ?? "";
    await awaitMayUpgradeKubernetes(run, attempt);
    const before = await componentsNow(run);
    // The plan may be from long ago, if the gates took their time.
    awaitedBy([resultOf("plan", judgeSkew(before, version))]);

    await runTalosctl(run, attempt, version, before);
    await awaitPostcondition(run, attempt, `everything runs ${version}`, run.settings.timeouts.boot, async (view) =>
      awaitedComponents(await readComponents(view), before, version),
    );
  },
};

export const kubernetesSteps: Step[] = [
  { name: "Preflight", perform: passPreGates },
  upgradeAll,
  {
    name: "Recover",
    perform: (run, attempt) =>
      awaitPostcondition(run, attempt, "post gates", run.settings.timeouts.recover, gatesClear(run, attempt, "post"), {
        steadyFor: () => settleTime(run, attempt),
      }),
  },
];

function componentsNow(run: Run): Promise<KubeComponent[]> {
  return run.retry(() => readComponents(new ClusterView(run.cluster)));
}

async function runTalosctl(run: Run, attempt: Attempt, version: string, before: KubeComponent[]): Promise<void> {
  const { record } = attempt;
  const { talosconfig, timeouts } = run.settings;
  const members = run.cluster.members.filter(({ registered }) => registered);
  const address = members.find((member) => member.role === "controlplane" && member.address)?.address;
  if (!address) throw new Error("no address is known for any control-plane node");

  const intent = { from: versionsOf(before) };
  Object.assign(record, { unfinished: true, changed: true });
  record.notes.talosctl = intent;
  await attempt.save();

  let hasBegun = false;
  const timeout = timeouts.boot * members.length;
  let signal: AbortSignal | undefined;
  const onLine = (line: string): void => {
    hasBegun ||= ANNOUNCEMENT.test(line);
    run.status(line.trim());
  };
  const { exitCode, output } = await upgradeKubernetes(run, attempt, () => {
    signal = deadline(timeout, run.signal);
    return { talosconfig, address, version, signal, onLine };
  }).catch((error: unknown) => {
    if (!signal && !attempt.inheritsChange) Object.assign(record, { unfinished: false, changed: false });
    throw error;
  });
  record.notes.talosctl = { ...intent, exitCode, output };
  run.signal.throwIfAborted();
  if (exitCode === 0) return attempt.save();

  // Only an attempt that changed something may be finished outside the maintenance windows.
  const reported = (components: KubeComponent[]): string[] =>
    components.map((component) => `${titleOf(component)} ${component.version}`);
  if (!hasBegun && !attempt.inheritsChange && isDeepStrictEqual(reported(await componentsNow(run)), reported(before))) {
    Object.assign(record, { unfinished: false, changed: false });
  }
  const stopped = signal?.aborted ? `was stopped after ${formatDuration(timeout)}` : "did not run to its end";
  const tail = output.split("\n").slice(-LINES_IN_A_FAILURE).join("\n");
  throw new Error(`talosctl upgrade-k8s ${exitCode === undefined ? stopped : `exited with ${exitCode}`}\n${tail}`);
}
