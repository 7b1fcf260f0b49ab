// Judges how each update ends: what it claims, what it leaves, what it refuses and what it records.
import { isDeepStrictEqual } from "node:util";
import type { Machine } from "./cluster/machine";
import { SECRET, specOf } from "./cluster/machine-config";
import { keyOf } from "./cluster/store";
import type { World } from "./cluster/world";
import { selectedFor } from "./config";
import type { Process } from "./host/process";
import { obstacleTo } from "./obstacles";
import type { Referee } from "./referee";
import type { Fault, Scenario, Wish } from "./scenario";

interface Run {
  startedAt: string;
  finishedAt?: string;
  nodes: { startedAt: string }[];
}

const runsIn = (outputs: Record<string, unknown>): Run[] => (outputs.runs ?? []) as Run[];

/** A run that was rebuilt from its attempts is known by them. */
function holds(runs: Run[], wanted: Run): boolean {
  const times = ({ startedAt, nodes }: Run): string[] => [startedAt, ...nodes.map((node) => node.startedAt)];
  return runs.flatMap(times).some((time) => times(wanted).includes(time));
}

export interface Update {
  process: Process;
  wish: Wish;
  /** Absent if it was killed or cancelled. */
  status?: string;
  messages: string[];
}

export class Outcomes {
  readonly updates: Update[] = [];
  /** False after a refusal that no fault had a part in. */
  isWorthResuming = true;
  private wish!: Wish;
  private bootsBefore = new Map<Machine, number>();

  constructor(
    private readonly world: World,
    private readonly referee: Referee,
    private readonly scenario: Scenario,
    private readonly struck: Fault[],
  ) {}

  begin(wish: Wish): void {
    this.wish = wish;
    this.bootsBefore = new Map(this.world.machines.map((machine) => [machine, machine.boots.length]));
  }

  /** `isCalm` says that the window is open and that every earlier fault has passed. */
  expect(process: Process, isCalm: boolean): (outputs?: Record<string, unknown>) => Update {
    const { world, wish, struck } = this;
    const struckBefore = struck.length;
    const runsAtStart = runsIn(process.stack.outputs);
    const obstacle = obstacleTo(wish, world, this.scenario, this.updates, struck);
    return (outputs) => {
      const { messages, stack, name } = process;
      const update = { process, wish, messages, status: outputs?.status as string | undefined };
      for (const message of messages) world.note(`${name} says: ${message.replaceAll("\n", `\n${" ".repeat(13)}`)}`);
      world.note(`${name} ends: ${update.status ?? "interrupted"}`);
      this.updates.push(update);
      const wasUndisturbed = isCalm && struck.length === struckBefore && !this.overlapped(process);
      this.isWorthResuming = !wasUndisturbed;

      const journal = world.store.list("configmaps");
      if (JSON.stringify([messages, outputs, journal]).includes(SECRET))
        this.referee.harm("secret", `${name} gave away a secret of the machine config`);
      if (outputs) {
        this.judgeRecord(process, runsAtStart, runsIn(stack.outputs), runsIn(outputs));
        stack.outputs = outputs;
      }
      const isOff = world.machines.some(({ isShutDown, name }) => isShutDown && !wish.parked?.includes(name));
      if (isOff) this.judgeAbsence(process);
      const hasPaused = wish.operation === "shutdown" && isOff && update.status === "paused";
      if (outputs && !this.overlapped(process)) this.judgeTaints(process);
      if (update.status === "succeeded") this.judgeSuccess(process);
      else if (wasUndisturbed && !obstacle && !hasPaused)
        this.referee.harm("refusal", `${name} did not succeed on a healthy cluster: ${messages.at(-1)}`);
      return update;
    };
  }

  private overlapped(process: Process): boolean {
    const others = [...this.updates.map((update) => update.process), this.world.lastLeaseTaker];
    return others.some((other) => other && other !== process && (other.endedAt ?? Infinity) > process.startedAt);
  }

  private judgeRecord({ name, lastLookAt = 0 }: Process, atStart: Run[], before: Run[], after: Run[]): void {
    const journal = this.world.store.list("configmaps").flatMap(({ data }) => Object.values(data));
    // Pulumi lets a cancelled update overwrite the outputs of a later one. Only the journal can tell it of that run.
    const couldKnow = (run: Run): boolean =>
      holds(atStart, run) ||
      (Date.parse(run.finishedAt ?? "") < lastLookAt && journal.some((entry) => entry.includes(run.startedAt)));
    for (const { startedAt } of before.filter((run) => couldKnow(run) && !holds(after, run)))
      this.referee.harm("record", `${name} dropped the run that started at ${startedAt} from the stack's outputs`);
  }

  /** However an update ends, it takes its taint off, or says how to. */
  private judgeTaints({ name, messages }: Process): void {
    const commands = messages.flatMap((message) => /kubectl taint nodes .*/.exec(message)?.[0].split(" ") ?? []);
    const isLockedOut = messages.some((message) => message.includes("the Lease is held by"));
    for (const node of taintedIn(this.world).filter((each) => !commands.includes(each) && !isLockedOut))
      this.referee.harm("leftover", `${name} left its taint on ${node}, and did not say so`);
  }

  /** What must hold for as long as a node is off, however the update has ended. */
  private judgeAbsence({ name }: Process): void {
    const { world, referee, struck } = this;
    if (world.spec.kured && world.kuredLockedUntil < Infinity)
      referee.harm("kured", `after ${name}, kured can take a second node`);
    const isExcused = struck.some(({ kind }) => kind === "operator scales" || kind === "journal is deleted");
    for (const workload of world.workloads.filter(({ spec, object }) => spec.fenced && object.spec.replicas > 0))
      if (!isExcused) referee.harm("fence", `after ${name}, ${workload.name} runs while a node is off`);
  }

  private judgeSuccess(process: Process): void {
    const { lastLeaseTaker } = this.world;
    // What it finds may be the work of another update, which is then judged for it.
    if (lastLeaseTaker !== process && this.overlapped(process)) return;
    const selected = selectedFor(this.scenario, this.wish);
    const machines = this.world.machines.filter(({ name }) => selected?.includes(name) ?? true);
    for (const undone of machines.flatMap((machine) => this.undoneOn(machine) ?? []))
      this.referee.harm("work undone", `${process.name} succeeded, but ${undone}`);
    // A lock that expires goes with the Lease, and so is no longer this run's once that is lost.
    const mayHaveLostLease = this.struck.some(({ kind }) => kind.startsWith("Lease is"));
    const { kuredLockedUntil, clock } = this.world;
    if (kuredLockedUntil === Infinity || (kuredLockedUntil > clock.now && !mayHaveLostLease))
      this.referee.harm("leftover", `${process.name} succeeded, and left kured's lock`);
    for (const leftover of leftoversIn(this.world, this.wish.parked))
      this.referee.harm("leftover", `${process.name} succeeded, and left ${leftover}`);
  }

  private undoneInConfig({ name, config }: Machine): string | undefined {
    const { wishes } = this.scenario;
    // A rollback undoes the last change alone, which is certain only where there has been one.
    const isUndone = this.wish.operation === "rollback" && wishes.length === 2 && wishes[0]?.config;
    const lacksRecord = this.struck.some(
      ({ kind }) => kind === "journal is deleted" || kind === "machine config is edited",
    );
    const wanted = isUndone && !lacksRecord ? {} : this.wish.config;
    if (!wanted) return undefined;
    if (config.isOnTrial) return `${name} is still on trial`;
    const expected = { sysctl: 0, file: 0, cutsOff: false, newKind: false, ...wanted };
    const isEdited = this.struck.some(({ kind }) => kind === "machine config is edited");
    const differs = (text: string): boolean =>
      !isDeepStrictEqual(specOf(text), isEdited ? { ...expected, newKind: specOf(text).newKind } : expected);
    if (differs(config.active)) return `${name} has another config`;
    if (differs(config.onDisk)) return `${name} would boot another config`;
    return config.fileAtBoot === expected.file ? undefined : `${name} has not booted with its config`;
  }

  private undoneOn(machine: Machine): string | undefined {
    const { name, running, next, boots, flaw, isControlPlane, isFragmented } = machine;
    const { operation, version } = this.wish;
    if (operation === "defrag") return isControlPlane && isFragmented ? `${name} is not defragmented` : undefined;
    const hasBooted = boots.length > this.bootsBefore.get(machine)!;
    if (hasBooted && flaw === "boot never finishes") return `${name} has not finished booting`;
    const ofConfig = this.undoneInConfig(machine);
    if (ofConfig || operation === "config") return ofConfig;
    if (operation === "converge") return running.version === version ? undefined : `${name} runs ${running.version}`;
    if (operation === "shutdown") return machine.isUp && boots.length > 1 ? undefined : `${name} is not back`;
    if (operation === "reboot") return hasBooted ? undefined : `${name} has not rebooted`;
    if (operation === "upgrade") return running.version === version ? undefined : `${name} runs ${running.version}`;
    return hasBooted && flaw ? `${name} was rolled back to ${next.version}, which never worked` : undefined;
  }
}

export function taintedIn({ machines }: World): string[] {
  return machines
    .filter(({ kubelet }) => kubelet.node.spec.taints?.some(({ key }) => key.startsWith("paceline.")))
    .map(({ name }) => name);
}

function leftoversIn(world: World, parked: string[] = []): string[] {
  const { workloads, store, leaseHolder } = world;
  const machines = world.machines.filter(({ name }) => !parked.includes(name));
  const isMarked = (keys: object = {}): boolean => Object.keys(keys).some((key) => /paceline|fluxcd/.test(key));
  const trials = [...store.list("pods"), ...store.list("persistentvolumeclaims")];
  return [
    ...machines.filter(({ cordonedBy }) => cordonedBy === "product").map(({ name }) => `its cordon on ${name}`),
    ...machines
      .filter(({ kubelet }) => isMarked(kubelet.node.metadata.annotations))
      .map(({ name }) => `a mark on ${name}`),
    ...taintedIn(world).map((name) => `its taint on ${name}`),
    ...workloads
      .filter(
        ({ object, intendedReplicas }) => object.spec.replicas !== intendedReplicas || isMarked(object.metadata.labels),
      )
      .map(({ name }) => `its fence on ${name}`),
    ...trials.filter(({ metadata }) => metadata.name.startsWith("paceline-")).map(({ metadata }) => keyOf(metadata)),
    ...(leaseHolder ? ["the Lease"] : []),
  ];
}
