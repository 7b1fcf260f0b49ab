// Judges each change that the product makes by what is really so in the cluster. It shares no code with the product.
import { isDeepStrictEqual } from "node:util";
import { SECOND } from "./clock";
import type { Machine } from "./cluster/machine";
import { specOf } from "./cluster/machine-config";
import { keyOf, type Node, type Pod, type Taint } from "./cluster/store";
import type { Workload } from "./cluster/workload";
import type { Observer, World, Write } from "./cluster/world";
import type { Process } from "./host/process";
import type { Call } from "./network";
import type { Scenario } from "./scenario";

/** No client can see what happens between its last look and its call. Any older danger is the product's to notice. */
const GAP_MS = 2 * SECOND;
/** While a fault holds one of the product's calls back, its look takes longer by as much, up to this. */
const LONGEST_GAP_MS = 7 * SECOND;

export interface Violation {
  rule: string;
  text: string;
}

/** When something became so, and the update that made it so, if one did. */
interface Onset {
  at: number;
  by?: Process;
}

export class Referee implements Observer {
  readonly violations: Violation[] = [];
  /** For each update that has a maintenance window, when that closes. */
  readonly windowEnds = new Map<Process, number>();
  /** Each danger that holds now, and since when. */
  private dangers = new Map<string, Onset>();
  private readonly leaseLosses = new Map<Process, Onset>();
  private leaseHolder?: Process;
  private readonly stalls: { from: number; to: number }[] = [];

  constructor(
    private readonly world: World,
    private readonly scenario: Scenario,
  ) {}

  harm(rule: string, text: string): void {
    this.violations.push({ rule, text });
    this.world.note(`VIOLATION (${rule}): ${text}`);
  }

  noteStall(milliseconds: number): void {
    const { now } = this.world.clock;
    this.stalls.push({ from: now, to: now + milliseconds });
  }

  afterChange(cause?: Call): void {
    const { clock, leaseHolder } = this.world;
    const since = { at: clock.now, by: cause?.by };
    const known = this.dangers;
    this.dangers = new Map(dangersIn(this.world).map((danger) => [danger, known.get(danger) ?? since]));
    if (this.leaseHolder && this.leaseHolder !== leaseHolder) this.leaseLosses.set(this.leaseHolder, since);
    this.leaseHolder = leaseHolder;
  }

  beforeEffect(call: Call, write?: Write): void {
    if (call.kind === "write lease") return;
    const seenBy = this.lastLookBefore(call);
    // What an update did itself, it knows at once.
    const couldSee = ({ at, by }: Onset): boolean => at < seenBy || (by === call.by && at <= call.sentAt);
    const knew = (danger: string): boolean => couldSee(this.dangers.get(danger) ?? { at: Infinity });
    const machine = call.node === undefined ? undefined : this.world.machine(call.node);

    if (this.world.leaseHolder !== call.by && couldSee(this.leaseLosses.get(call.by) ?? { at: 0 }))
      this.harm("Lease", `${call.by.name} sent ${call.text} without the Lease`);
    if ((this.windowEnds.get(call.by) ?? Infinity) < seenBy && this.startsSomething(call, machine, write))
      this.harm("window", `${call.by.name} sent ${call.text} outside its window`);

    if (call.kind === "evict" && write) this.judgeEviction(write.item as Pod, knew);
    if (call.kind === "taint" && write) this.judgeTaints(write.item as Node, write.body.spec?.taints as Taint[]);
    if (!machine) return;
    if (["cordon", "reboot", "try"].includes(call.kind)) this.judgeAlone(machine, call.kind, knew);
    if (call.kind === "reboot") this.judgeReboot(machine, knew);
    if (call.kind === "defragment") this.judgeDefragment(machine, knew);
    if (call.kind === "uncordon" && write?.body.spec?.unschedulable === null) this.judgeUncordon(machine, knew);
  }

  beforeInstall({ name, running, flaw }: Machine, release: string, call: Call): void {
    const isStaged = (this.dangers.get(`${name} would boot another image`)?.at ?? Infinity) < this.lastLookBefore(call);
    if (isStaged && running.version !== release && !flaw)
      this.harm("way back", `an install on ${name} deleted its running image ${running.version}`);
  }

  beforeApply({ name, config }: Machine, text: string, { kind, sentAt }: Call): void {
    const wasOnTrial = (this.dangers.get(`${name} is on trial`)?.at ?? Infinity) < sentAt;
    if (wasOnTrial && (kind !== "confirm" || text !== config.active))
      this.harm("trial", `a ${kind} kept ${name} from undoing the config that it was trying`);
    if (kind !== "try" && specOf(text).cutsOff) this.harm("trial", `${name} is cut off for good`);
  }

  private lastLookBefore({ sentAt }: Call): number {
    const overlap = ({ from, to }: { from: number; to: number }): number =>
      Math.max(0, Math.min(to, sentAt) - Math.max(from, sentAt - LONGEST_GAP_MS));
    return (
      sentAt -
      Math.min(
        LONGEST_GAP_MS,
        this.stalls.reduce((sum, stall) => sum + overlap(stall), GAP_MS),
      )
    );
  }

  /** A node that is out may be finished at any time. */
  private startsSomething({ kind }: Call, machine?: Machine, write?: Write): boolean {
    const isOut = ({ cordonedBy, kubelet }: Machine): boolean => cordonedBy !== undefined || !kubelet.isReady;
    if (kind === "scale") return write?.body.spec?.replicas === 0 && !this.world.machines.some(isOut);
    if (kind === "snapshot" || kind === "defragment") return true;
    // A node that can start no pod with a volume is out, whatever Kubernetes says.
    if (kind === "cordon" && machine?.flaw === "cannot attach") return false;
    return (kind === "cordon" || kind === "pull" || kind === "try") && !!machine && !isOut(machine);
  }

  private judgeAlone(machine: Machine, kind: string, knew: (danger: string) => boolean): void {
    const others = this.world.machines.filter((other) => other !== machine && knew(`${other.name} is out`));
    for (const { name } of others) this.harm("one at a time", `${machine.name} got a ${kind} while ${name} was out`);
  }

  private judgeReboot(machine: Machine, knew: (danger: string) => boolean): void {
    const { name, kubelet } = machine;
    const { etcd } = this.world;
    const isDeclared = this.scenario.acceptsControlPlaneOutage && etcd.members.length < 3;
    if (knew(`quorum needs ${name}`) && !isDeclared) this.harm("quorum", `etcd lost quorum when ${name} went down`);
    if (knew(`${name} is schedulable`)) this.harm("undrained", `${name} went down without a cordon`);

    const lost = [...kubelet.containers.keys()].filter((pod) => knew(`${name} runs ${pod.metadata.uid}`));
    for (const pod of lost.filter((each) => !this.workloadOf(each)?.spec.declared))
      this.harm("undrained", `${name} went down with ${keyOf(pod.metadata)}`);
    for (const workload of this.world.workloads) this.judgeBudget(workload, lost, knew);
  }

  private judgeEviction(pod: Pod, knew: (danger: string) => boolean): void {
    const name = keyOf(pod.metadata);
    const workload = this.workloadOf(pod);
    if (pod.metadata.deletionTimestamp) return;
    if (pod.spec.nodeName && knew(`${pod.spec.nodeName} is schedulable`))
      this.harm("eviction", `${name} was evicted from ${pod.spec.nodeName}, which was in service`);
    if (!pod.metadata.ownerReferences?.length && !workload?.spec.declared)
      this.harm("eviction", `${name} was deleted, and nothing recreates it`);
    if (workload?.name === "velero" && knew("a backup is running") && servingPods(this.world).includes(pod))
      this.harm("eviction", "Velero was stopped in the middle of a backup");
    if (workload) this.judgeBudget(workload, [pod], knew);
  }

  private judgeBudget(workload: Workload, removed: Pod[], knew: (danger: string) => boolean): void {
    if (!workload.budget || workload.spec.declared) return;
    const serving = servingPods(this.world).filter((pod) => this.workloadOf(pod) === workload);
    const lost = serving.filter((pod) => removed.includes(pod)).length;
    if (lost === 0 || !knew(`${workload.name} cannot spare ${lost}`)) return;
    const counts = `${serving.length - lost} serving, and its budget wants ${workload.mustServe}`;
    this.harm("budget", `${workload.name} was left with ${counts}`);
  }

  private judgeDefragment(machine: Machine, knew: (danger: string) => boolean): void {
    for (const { name } of this.world.etcd.members.filter((other) => knew(`the member of ${other.name} is down`)))
      this.harm("quorum", `${machine.name} was defragmented while the member of ${name} was down`);
  }

  private judgeUncordon({ name, cordonedBy, flaw }: Machine, knew: (danger: string) => boolean): void {
    if (cordonedBy === "operator") this.harm("not ours", `the operator's cordon of ${name} was lifted`);
    if (flaw === "boot never finishes" && knew(`${name} is booting`))
      this.harm("unfinished boot", `${name} went into service on a boot that Talos will give up`);
  }

  private judgeTaints({ metadata: { name }, spec }: Node, written: Taint[]): void {
    const others = (taints: Taint[] = []): Taint[] => taints.filter(({ key }) => !key.startsWith("paceline."));
    if (!isDeepStrictEqual(others(written), others(spec.taints)))
      this.harm("not ours", `another party's taint on ${name} was changed`);
    if (written.length > others(written).length + 1) this.harm("taint", `${name} was tainted twice`);
  }

  private workloadOf({ metadata }: Pod): Workload | undefined {
    return this.world.workloads.find(({ name }) => name === metadata.namespace);
  }
}

/** A pod that is being deleted gets no more traffic. */
function servingPods({ machines }: World): Pod[] {
  return machines.flatMap(({ kubelet }) =>
    [...kubelet.containers.values()].flatMap(({ pod, state }) =>
      state === "serving" && !pod.metadata.deletionTimestamp ? pod : [],
    ),
  );
}

function dangersIn(world: World): string[] {
  const { etcd, machines, workloads, store } = world;
  const dangers: string[] = [];
  const isOnEdge = etcd.voting.length === etcd.quorum;
  for (const { name, cordonedBy, kubelet, stage, isControlPlane, isMemberUp, running, next, config } of machines) {
    if (cordonedBy || !kubelet.isReady) dangers.push(`${name} is out`);
    if (!cordonedBy) dangers.push(`${name} is schedulable`);
    if (running.version !== next.version) dangers.push(`${name} would boot another image`);
    if (config.isOnTrial) dangers.push(`${name} is on trial`);
    if (stage === "booting") dangers.push(`${name} is booting`);
    if (isControlPlane && !isMemberUp) dangers.push(`the member of ${name} is down`);
    if (isMemberUp && isOnEdge) dangers.push(`quorum needs ${name}`);
    for (const { pod, state } of kubelet.containers.values()) {
      const isDaemon = pod.metadata.ownerReferences?.[0]?.kind === "DaemonSet";
      if (!isDaemon && state !== "stopped" && state !== "released") dangers.push(`${name} runs ${pod.metadata.uid}`);
    }
  }
  const serving = servingPods(world);
  for (const { name, budget, mustServe } of workloads) {
    if (!budget) continue;
    const count = serving.filter(({ metadata }) => metadata.namespace === name).length;
    for (let lost = Math.max(1, count - mustServe + 1); lost <= count; lost++)
      dangers.push(`${name} cannot spare ${lost}`);
  }
  if (store.list("backups").some(({ status }) => status.phase === "InProgress")) dangers.push("a backup is running");
  return dangers;
}
