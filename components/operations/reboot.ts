import { InputError } from "../../cluster/errors";
import type { Finding } from "../../gates/gate";
import { isSuccess, latestByNode } from "../record";
import type { Operation, Step, Survey } from "../step";
import { noteReturn, rebootNode } from "../steps/change";
import { drain } from "../steps/drain";
import { migrate } from "../steps/migrate";
import { describeNode } from "../steps/observe";
import { type IsDone, preflight } from "../steps/preflight";
import { recover } from "../steps/recover";
import { returnToService } from "../steps/return";
import { unbootedVersion } from "./boot-slots";
import { repairWhatIsBroken } from "./prepare";
import { planEach, selectNodes } from "./selection";

/** The file by which a node's own software asks for a reboot. */
const SENTINEL = "/run/reboot-required";

const hasRebooted: IsDone = async (run, { record }) => {
  const { bootId } = await describeNode(run, record.node);
  return !!record.command && !record.command.withoutEffect && record.command.bootId !== bootId;
};

const rebootStep: Step = {
  name: "Reboot",
  async perform(run, attempt) {
    const { record } = attempt;
    // Unlike an install, a reboot that may never have arrived can be sent again.
    if (!(await hasRebooted(run, attempt))) await rebootNode(run, attempt);
    const { version } = await noteReturn(run, attempt);
    const expected = record.target?.version ?? record.before?.version;
    // A default that outlived its image, as on a disk that was flashed anew, leads nowhere and is still there.
    const next = version === expected ? undefined : await run.insist(() => run.cluster.machine(record.node).nextBoot());
    const isStale = version === record.before?.version && next?.switches && next.version === expected;
    if (isStale) record.notes.staleDefault = expected;
    // The plan could only guess that an earlier install had taken effect.
    const wasGuess =
      !next && version === record.before?.version && unbootedVersion(run.history, record.node, record.before);
    const isExpected = version === expected || !!isStale || !!wasGuess;
    attempt.require(
      "runs the expected version",
      isExpected,
      isExpected ? version : `it came back on ${version}, not ${expected}`,
    );
  },
};

const steps = [preflight(hasRebooted), drain(hasRebooted), migrate(hasRebooted), rebootStep, returnToService, recover];

export const reboot: Operation = {
  name: "reboot",
  rowType: "NodeReboot",
  steps: () => steps,
  prepare: repairWhatIsBroken,

  async plan(survey) {
    const { settings, look, history } = survey;
    const done = servedRequest(survey);
    const switches: Finding[] = [];
    const { work, findings } = await planEach(survey, await selectNodes(survey), async ({ name }, facts) => {
      if (done.has(name)) return { due: false, summary: `rebooted for "${settings.request}"` };
      if (!facts) return { due: true, summary: "reboot" };
      const machine = look.cluster.machine(name);
      const next = await machine.nextBoot();
      if (next?.switches) {
        const found = `a reboot would also switch it from ${facts.version} to ${next.version ?? "another image"}`;
        switches.push({ verdict: "warn", node: name, found });
        const target = next.version ? { version: next.version } : undefined;
        return { due: true, target, summary: `reboot, into ${next.version ?? "another image"}` };
      }
      const version = next ? undefined : unbootedVersion(history, name, facts);
      if (version) {
        const found = `a reboot may also switch it from ${facts.version} to ${version}`;
        switches.push({ verdict: "warn", node: name, found });
        return { due: true, target: { version }, summary: `reboot, perhaps into ${version}` };
      }
      const due = !settings.onlyIfPending || (await machine.readFile(SENTINEL)) !== undefined;
      return { due, summary: due ? "reboot" : "no reboot is pending" };
    });
    return { work, findings: [...findings, ...switches] };
  },
};

/** The nodes on which this operation has already succeeded under the config's `request`. */
export function servedRequest({ settings: { operation, request }, history }: Survey): Set<string> {
  if (!request) {
    throw new InputError(
      `paceline:request: ${operation} is done once for each label. Set one, such as kernel-2027-01.`,
    );
  }
  const served = latestByNode(
    history,
    (record) => record.operation === operation && record.request === request && isSuccess(record),
  );
  const summarised = history
    .filter((run) => run.operation === operation && run.request === request)
    .flatMap((run) => run.summary.filter(({ status }) => status === "succeeded").map(({ node }) => node));
  return new Set([...served.keys(), ...summarised]);
}
