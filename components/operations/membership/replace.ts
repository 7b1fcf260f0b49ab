import { describeError, InputError } from "../../../cluster/errors";
import { pods, volumeAttachments } from "../../../cluster/kube/kinds";
import { suggestion } from "../../../cluster/values";
import type { Finding } from "../../../gates/gate";
import { Look } from "../../../gates/look";
import { countWorkloads } from "../../../gates/workloads";
import { forceOut, requireDead, unmarkOutOfService } from "../../disruption";
import { latestByNode } from "../../record";
import type { Attempt, Operation, Run, Step, Work } from "../../step";
import { gatesClear } from "../../steps/gating";
import { passPreGates } from "../../steps/preflight";
import { awaitRecovery } from "../../steps/recover";
import { GaveUp } from "../../waiting";
import { confirmedNodes, currentNode, resumedFirst, resuming, seatedInEtcd } from "./choice";
import { removeFromCluster } from "./leaving";
import { removeLonghornNode } from "./longhorn-node";

const DETACH_MS = 120_000;

/** A dead node stays excused to the end, and the other dead ones count as parked, so that none waits for another. */
function step(name: string, perform: Step["perform"]): Step {
  return {
    name,
    perform(run, attempt) {
      const { node } = attempt.work;
      const parked = [...run.settings.parked, ...run.work.map((work) => work.node).filter((other) => other !== node)];
      const policy = { ...run.settings, parked };
      return perform(run, { ...attempt, turn: (phase) => ({ ...attempt.turn(phase), excused: [node], policy }) });
    },
  };
}

const steps = [
  step("Preflight", passPreGates),
  step("Drain", drainByForce),
  step("Remove", async (run, attempt) => {
    const { node } = attempt.work;
    await run.until(run.settings.timeouts.recover, gatesClear(run, attempt, "pre"), { confirm: true });
    await requireDead(run, node);
    await removeFromCluster(run, attempt);
    await removeLonghornNode(run, node).catch((error: unknown) => {
      run.signal.throwIfAborted();
      run.warn(`Longhorn still lists ${node}; delete it there before the name is used again: ${describeError(error)}`);
    });
  }),
  step("Recover", async (run, attempt) => {
    await awaitRecovery(run, attempt);
    const storage = attempt.record.gates.post?.filter(({ gate }) => gate === "longhorn" || gate === "ceph") ?? [];
    for (const { found } of storage.flatMap(({ findings }) => findings)) run.warn(found);
    run.status("removed");
  }),
];

export const replace: Operation = {
  name: "replace",
  rowType: "NodeReplace",
  steps: () => steps,
  cleanUp: (run, { work }) => unmarkOutOfService(run, work.node),

  async plan(survey) {
    const { members, inventory } = survey.look.cluster;
    const names = confirmedNodes(survey.settings);
    const { seated, findings } = await seatedInEtcd(survey, names);
    const recorded = latestByNode(survey.history);
    const known = [...members.map(({ name }) => name), ...seated, ...recorded.keys()];
    const unknown = findings.length > 0 ? [] : names.filter((name) => !known.includes(name));
    if (unknown.length > 0) {
      throw new InputError(
        ...unknown.map((name) => `paceline:nodes: the cluster has no node "${name}".${suggestion(name, known)}`),
      );
    }

    const work = names.map((node): Work => {
      const member = members.find(({ name }) => name === node);
      const earlier = recorded.get(node);
      const role = seated.has(node) ? "controlplane" : (member?.role ?? earlier?.role ?? "worker");
      const parts = [...(member?.registered ? ["its Node"] : []), ...(seated.has(node) ? ["its etcd member"] : [])];
      const due = parts.length > 0;
      const item = { node, role, due, excused: true, summary: due ? `remove ${parts.join(" and ")}` : "is gone" };
      return earlier?.unfinished ? resuming(item, earlier) : item;
    });
    const stillListed = members
      .filter(({ name, listed }) => listed && names.includes(name))
      .map(({ name: node }): Finding => {
        const fix = "Once it is out, add a new machine under that name, or take it off the list.";
        return { verdict: "warn", node, found: `${inventory?.file} still lists ${node}`, fix };
      });
    return { work: resumedFirst(work), findings: [...findings, ...stillListed] };
  },

  takesSnapshot: (work) => work.some(({ role }) => role === "controlplane"),
};

async function drainByForce(run: Run, attempt: Attempt): Promise<void> {
  const { record } = attempt;
  const { node } = record;
  const all = await run.insist(() => new Look(run.cluster).list(pods));
  await requireDead(run, node);
  record.workloads ??= countWorkloads(all, node, run.cluster.kube.now());
  record.unfinished = true;
  await attempt.save();

  const onNode = all.filter(({ spec }) => spec.nodeName === node);
  await forceOut(run, node, onNode);
  if (!(await currentNode(run, node))) return;
  await run
    .until(Math.min(DETACH_MS, run.settings.timeouts.drain), async (look) =>
      (await look.list(volumeAttachments)).some(({ spec }) => spec.nodeName === node) ? "volumes to detach" : undefined,
    )
    .catch((error: unknown) => {
      if (!(error instanceof GaveUp)) throw error;
      run.warn(
        `volumes are still attached to ${node}. Kubernetes lets go of them some minutes after the Node is gone.`,
      );
    });
}
