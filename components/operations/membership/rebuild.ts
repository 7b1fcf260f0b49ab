import { z } from "zod";
import type { Finding } from "../../../gates/gate";
import { Look } from "../../../gates/look";
import { allowReinstall, awaitMayRemove } from "../../disruption";
import { unfinishedAttempts } from "../../record";
import type { Attempt, Operation, Run, Step, Work } from "../../step";
import { prepareToReboot } from "../../steps/change";
import { drain } from "../../steps/drain";
import { observe } from "../../steps/observe";
import { type IsDone, passPreGates } from "../../steps/preflight";
import { recover } from "../../steps/recover";
import { awaitPostcondition, returnToService } from "../../steps/return";
import { servedRequest } from "../reboot";
import { planEach, selectNodes } from "../selection";
import { confirmedNodes, currentNode, requireCommands, resumedFirst, resuming } from "./choice";
import { guardedCommand, Handover } from "./handover";
import { invite, join, withdrawInvitation } from "./joining";
import { removeFromCluster } from "./leaving";
import { copiesMissing, countCopies, removeLonghornNode } from "./longhorn-node";

const progress = z.object({
  request: z.string().optional(),
  /** The last boot of the old system. */
  bootId: z.string().optional(),
  /** See `countCopies`. */
  copies: z.record(z.string(), z.number()).optional(),
  /** The run that let the reinstall command go ahead. */
  armedIn: z.number().optional(),
  /** The command succeeded, and the old system has stopped. */
  reinstalled: z.boolean().optional(),
});
type Progress = z.infer<typeof progress>;

/** A reinstall for another request does not serve this one. */
function progressOf({ record }: Attempt): Progress {
  const noted = progress.prefault({}).parse(record.notes.rebuild);
  const { bootId, copies } = noted;
  return noted.request === record.request ? noted : { request: record.request, bootId, copies };
}

function note(attempt: Attempt, change: Progress): Promise<void> {
  attempt.record.notes.rebuild = { ...progressOf(attempt), ...change };
  return attempt.save();
}

async function runsOldSystem(run: Run, attempt: Attempt): Promise<boolean> {
  try {
    return (await run.cluster.machine(attempt.work.node).bootId()) === progressOf(attempt).bootId;
  } catch {
    return false;
  }
}

const isOutOrReinstalled: IsDone = async (run, attempt) =>
  !!progressOf(attempt).reinstalled || !(await currentNode(run, attempt.work.node));

const preflight: Step = {
  name: "Preflight",
  async perform(run, attempt) {
    const { record } = attempt;
    const { armedIn, reinstalled } = progressOf(attempt);
    // The run may have died between the command and the step that records it.
    const hasSucceeded = armedIn !== undefined && new Handover(run, record.node).hasSucceeded("reinstall", armedIn);
    // The silence that was taken for a reinstall may have been the network's.
    if (reinstalled || hasSucceeded) await note(attempt, { reinstalled: !(await runsOldSystem(run, attempt)) });
    if (await isOutOrReinstalled(run, attempt)) return;

    await passPreGates(run, attempt);
    record.before = await run.insist(() => observe(run, record.node));
    const copies =
      progressOf(attempt).copies ??
      (await run.insist(() => countCopies(new Look(run.cluster), attempt.turn("pre"), record.node)));
    await note(attempt, { bootId: record.before.bootId, copies, armedIn: undefined });
  },
};

const remove: Step = {
  name: "Remove",
  async perform(run, attempt) {
    const { node } = attempt.work;
    const handover = new Handover(run, node);
    if (progressOf(attempt).reinstalled) {
      run.status("reinstalled already");
      return handover.skip("reinstall");
    }
    await ((await currentNode(run, node)) ? prepareToReboot(run, attempt) : awaitMayRemove(run, attempt));
    await removeFromCluster(run, attempt);
    await removeLonghornNode(run, node);
    await note(attempt, { armedIn: run.record.number });
    await allowReinstall(run, attempt, handover);
  },
};

const inviteBack: Step = {
  name: "Invite",
  async perform(run, attempt) {
    await awaitPostcondition(run, attempt, "old system stopped", run.settings.timeouts.boot, async () =>
      (await runsOldSystem(run, attempt)) ? `${attempt.work.node} to go down for its reinstall` : undefined,
    );
    await note(attempt, { reinstalled: true });
    await invite(run, attempt);
  },
};

const rejoin: Step = {
  name: "Join",
  async perform(run, attempt) {
    await join.perform(run, attempt);
    const isNew = attempt.record.after?.bootId !== progressOf(attempt).bootId;
    attempt.require("new boot", isNew, isNew ? undefined : "it never rebooted, so it cannot have been reinstalled");
  },
};

const heal: Step = {
  name: "Recover",
  async perform(run, attempt) {
    const { copies } = progressOf(attempt);
    if (copies && !run.settings.gates.longhorn?.off) {
      await awaitPostcondition(run, attempt, "replicas regained", run.settings.timeouts.recover, (look) =>
        copiesMissing(look, attempt.turn("post"), attempt.work.node, copies),
      );
    }
    await recover.perform(run, attempt);
  },
};

export const rebuild: Operation = {
  name: "rebuild",
  rowType: "NodeRebuild",
  steps: ({ commands }) => [
    preflight,
    drain(isOutOrReinstalled),
    remove,
    guardedCommand("reinstall", commands.reinstall),
    inviteBack,
    guardedCommand("provision", commands.provision),
    rejoin,
    returnToService,
    heal,
  ],
  takesSnapshot: () => true,
  afterFailure: ({ commands: { disarm } }) => (disarm ? { name: "disarm", command: disarm } : undefined),
  cleanUp: withdrawInvitation,

  async plan(survey) {
    const { settings, history, look } = survey;
    const names = confirmedNodes(settings);
    const done = servedRequest(survey);
    requireCommands(settings, "reinstall", "provision");

    // Their Nodes may be gone, and their machines in the middle of an install.
    const begun = [...unfinishedAttempts(history).values()]
      .filter(({ node, operation, changed }) => operation === "rebuild" && changed && names.includes(node))
      .filter(({ node }) => !done.has(node))
      .map((earlier) => resuming({ node: earlier.node, role: earlier.role, due: true, summary: "rebuild" }, earlier));
    const rest = names.filter((name) => !begun.some(({ node }) => node === name));
    const members = rest.length > 0 ? await selectNodes({ ...survey, settings: { ...settings, nodes: rest } }) : [];
    const waiting = members.filter(({ name }) => !done.has(name));
    const planned = await planEach(
      survey,
      waiting.filter(({ registered }) => registered),
      () => Promise.resolve({ due: true, summary: "remove, reinstall and join" }),
      "Bring it back. If it is dead, use the operations replace and add.",
    );
    const finished = members
      .filter(({ name }) => done.has(name))
      .map(({ name, role }): Work => ({ node: name, role, due: false, summary: `rebuilt for "${settings.request}"` }));
    const outside = waiting
      .filter(({ registered }) => !registered)
      .map(({ name: node }): Finding => {
        return { verdict: "block", node, found: `${node} is not in the cluster`, fix: "Use the add operation." };
      });
    const work = resumedFirst([...begun, ...planned.work]);
    return {
      work: [...finished, ...work],
      findings: [...planned.findings, ...outside, ...(work.length > 0 ? everyNode(look, names) : [])],
    };
  },
};

function everyNode({ cluster }: Look, names: string[]): Finding[] {
  if (cluster.members.some(({ name, registered }) => registered && !names.includes(name))) return [];
  return [
    {
      verdict: "warn",
      found: "this rebuilds every node, and so over time destroys every copy of everything that the cluster stores",
      fix: "Only what is copied anew between two nodes survives. Check that the backups hold all that you need.",
    },
  ];
}
