import { isDeepStrictEqual } from "node:util";
import semver from "semver";
import { describeError, InputError } from "../../cluster/errors";
import { talosctlVersion } from "../../cluster/talos/talosctl";
import { formatDuration } from "../../cluster/values";
import { answers } from "../../gates/core/etcd-view";
import {
  awaitedParts,
  judgeRegistries,
  judgeSkew,
  judgeTalosctl,
  judgeTalosRange,
  type Part,
  readParts,
  titleOf,
  versionsOf,
} from "../../gates/core/kubernetes-parts";
import type { Finding } from "../../gates/gate";
import { askEach, Look } from "../../gates/look";
import { resultOf } from "../../gates/verdicts";
import { awaitMayUpgradeKubernetes, upgradeKubernetes } from "../disruption";
import { unfinishedAttempts } from "../record";
import type { Attempt, Operation, Run, Step, Survey } from "../step";
import { awaitedBy, gatesClear, settleTime } from "../steps/gating";
import { passPreGates } from "../steps/preflight";
import { awaitPostcondition } from "../steps/return";
import { withDeadline } from "../waiting";

/** No node's name has a capital, so the journal cannot take this for one. */
const LABEL = "Kubernetes";
/** No Talos that Paceline supports runs an older Kubernetes, and Talos's own numbers are far below it. */
const OLDEST_PLAUSIBLE = "1.20.0";
/** talosctl announces each component before it first changes it. */
const ANNOUNCEMENT = /^updating /;
const LINES_IN_A_FAILURE = 12;

const upgradeAll: Step = {
  name: "Upgrade",
  async perform(run, attempt) {
    const version = attempt.work.target?.version ?? "";
    await awaitMayUpgradeKubernetes(run, attempt);
    const before = await partsNow(run);
    // The plan may be from long ago, if the gates took their time.
    awaitedBy([resultOf("plan", judgeSkew(before, version))]);

    await runTalosctl(run, attempt, version, before);
    await awaitPostcondition(run, attempt, `everything runs ${version}`, run.settings.timeouts.boot, async (look) =>
      awaitedParts(await readParts(look), before, version),
    );
  },
};

const steps: Step[] = [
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

export const kubernetes: Operation = {
  name: "kubernetes",
  rowType: "KubernetesUpgrade",
  steps: () => steps,
  takesSnapshot: () => true,

  async plan(survey) {
    const version = targetOf(survey);
    const parts = await readParts(survey.look);
    const behind = parts.filter((part) => part.version !== version);
    // talosctl brings the bootstrap manifests up to date last, and no version tells whether it got that far.
    const earlier = unfinishedAttempts(survey.history).get(LABEL);
    const work = { node: LABEL, role: "controlplane", wholeCluster: true, from: versionsOf(parts)[0] } as const;
    if (behind.length === 0 && !earlier) {
      return { work: [{ ...work, due: false, summary: `runs ${version}` }], findings: [] };
    }

    const client = await talosctlVersion().catch((error: Error) => error);
    const summary = [
      `${versionsOf(behind).join(", ") || version} -> ${version}`,
      `${behind.length} of ${parts.length} components to change`,
      ...(client instanceof Error ? [] : [`with talosctl ${client}`]),
      ...(earlier ? [`finishes run ${earlier.run}`] : []),
    ].join("; ");
    return {
      work: [{ ...work, due: true, summary, target: { version }, resumes: earlier !== undefined }],
      findings: [
        ...judgeSkew(parts, version),
        ...judgeRegistries(parts),
        ...(await judgeNodes(survey, version, client)),
      ],
    };
  },
};

function targetOf({ settings, look: { cluster } }: Survey): string {
  if (cluster.machines.kind !== "talos") {
    throw new InputError("paceline:operation: kubernetes is for Talos. On Flatcar, use kubeadm upgrade.");
  }
  if (settings.nodes.length > 0) {
    throw new InputError("paceline:nodes: a Kubernetes upgrade changes every node, so none can be chosen. Remove it.");
  }
  const version = settings.version ?? cluster.inventory?.kubernetesVersion;
  if (!version) {
    const other = cluster.inventory
      ? `${cluster.inventory.file} has no valid kubernetesVersion`
      : "there is no inventory";
    throw new InputError(`paceline:version: not set, and ${other}. Set it to a Kubernetes version, such as v1.35.2.`);
  }
  if (semver.lt(version, OLDEST_PLAUSIBLE)) {
    const key = settings.version ? "paceline:version" : `${cluster.inventory?.file}: kubernetesVersion`;
    throw new InputError(
      `${key}: ${version} looks like a Talos version, but the operation is kubernetes. ` +
        "Set it to a Kubernetes version, such as v1.35.2.",
    );
  }
  return version;
}

/** talosctl goes to every Node, whatever the stack's config and inventory say of it. */
async function judgeNodes({ look, settings }: Survey, version: string, client: string | Error): Promise<Finding[]> {
  const { members, inventory } = look.cluster;
  const registered = members.filter((member) => member.registered);
  const talos = await askEach(
    registered.map(({ name }) => name).filter((name) => !settings.parked.includes(name)),
    async (name) => (await look.facts(name)).version,
  );
  const findings = registered.flatMap(({ name: node, listed }): Finding[] => {
    const running = talos.get(node);
    const fix = "Bring it back into service as a Talos node, or remove it from the cluster.";
    if (running === undefined)
      return [{ verdict: "block", node, found: `${node} is parked, but talosctl cannot leave a node out`, fix }];
    if (running instanceof Error)
      return [{ verdict: "block", node, found: `could not read what ${node} runs: ${describeError(running)}`, fix }];
    const unlisted: Finding = { verdict: "warn", node, found: `not in ${inventory?.file}, but changed all the same` };
    return [...judgeTalosRange(node, running, version), ...(inventory && !listed ? [unlisted] : [])];
  });
  if (registered.filter(({ role }) => role === "controlplane").length === 1) {
    findings.push({ verdict: "warn", found: "the Kubernetes API stops while its only server restarts" });
  }
  const talosVersions = answers(talos).map(([, running]) => running);
  return [...findings, ...judgeTalosctl(client, talosVersions)];
}

function partsNow(run: Run): Promise<Part[]> {
  return run.insist(() => readParts(new Look(run.cluster)));
}

async function runTalosctl(run: Run, attempt: Attempt, version: string, before: Part[]): Promise<void> {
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
    signal = withDeadline(run.signal, timeout);
    return { talosconfig, address, version, signal, onLine };
  }).catch((error: unknown) => {
    if (!signal && !attempt.inheritsChange) Object.assign(record, { unfinished: false, changed: false });
    throw error;
  });
  record.notes.talosctl = { ...intent, exitCode, output };
  run.signal.throwIfAborted();
  if (exitCode === 0) return attempt.save();

  // Only an attempt that changed something may be finished outside the maintenance windows.
  const reported = (parts: Part[]): string[] => parts.map((part) => `${titleOf(part)} ${part.version}`);
  if (!hasBegun && !attempt.inheritsChange && isDeepStrictEqual(reported(await partsNow(run)), reported(before))) {
    Object.assign(record, { unfinished: false, changed: false });
  }
  const stopped = signal?.aborted ? `was stopped after ${formatDuration(timeout)}` : "did not run to its end";
  const tail = output.split("\n").slice(-LINES_IN_A_FAILURE).join("\n");
  throw new Error(`talosctl upgrade-k8s ${exitCode === undefined ? stopped : `exited with ${exitCode}`}\n${tail}`);
}
