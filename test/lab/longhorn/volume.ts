// What is really happening to one volume. Its custom resources say so a little later.
import { randomBytes } from "node:crypto";
import { timestamp } from "../cluster/kube";
import type { Timing } from "../scenario";

const ATTACH_RETRY = 500;

export interface Replica {
  readonly name: string;
  readonly node: string;
  healthyAt: string;
  failedAt: string;
  lastHealthyAt: string;
  lastFailedAt: string;
  /** While it runs: the address of its instance manager, and for a rebuild, when that ends. */
  process?: { manager: string; rebuiltAt?: number };
}

/** What a volume can see of the cluster. */
export interface Surroundings {
  timing: Timing;
  setting(name: string): string;
  /** The address of the node's instance manager, if it runs. */
  manager(node: string): string | undefined;
  /** Uncordoned nodes whose instance manager runs, the emptiest first. */
  schedulable(): string[];
  mayRebuildOn(node: string): boolean;
  /** Whether the drain policy moves this volume's replica off the node. */
  evictsFrom(node: string, volume: Volume): boolean;
  /** Gives the error, if the node's initiator fails. */
  login(volume: Volume, node: string, portal: string): string | undefined;
  logout(volume: Volume, node: string, portal: string): void;
  wakeAt(time: number): void;
  note(kind: string, text: string, node?: string): void;
}

export const isHealthy = ({ healthyAt, failedAt }: Replica): boolean => healthyAt !== "" && failedAt === "";

export class Volume {
  replicas: Replica[] = [];
  state: "detached" | "attaching" | "attached" | "detaching" = "detached";
  node = "";
  /** The address of the instance manager in which the engine runs. */
  engine?: string;
  attachError?: string;
  degradedSince?: number;
  /** Where an operator attached it by hand. */
  pinnedTo?: string;
  hasData = false;
  private dueAt = 0;
  private leaving?: Replica;
  /** The replicas that held the newest data when the last of them failed. */
  private salvageable: Replica[] = [];

  constructor(
    readonly name: string,
    /** `namespace/name` of its claim. */
    readonly claim: string,
    readonly wanted: number,
    readonly spec: Record<string, unknown>,
    private readonly world: Surroundings,
  ) {}

  get isFaulted(): boolean {
    return this.hasData && !this.replicas.some(isHealthy);
  }

  get robustness(): string {
    if (this.isFaulted) return "faulted";
    if (!this.engine) return "unknown";
    return this.replicas.filter(isHealthy).length >= this.wanted ? "healthy" : "degraded";
  }

  /** The replicas that Longhorn is to move elsewhere. */
  get evicted(): Replica[] {
    return this.replicas.filter(({ node }) => this.world.evictsFrom(node, this));
  }

  addReplica(node: string): Replica {
    const name = `${this.name}-r-${randomBytes(4).toString("hex")}`;
    const replica = { name, node, healthyAt: "", failedAt: "", lastHealthyAt: "", lastFailedAt: "" };
    this.replicas.push(replica);
    return replica;
  }

  heal(replica: Replica): void {
    replica.healthyAt = replica.lastHealthyAt = timestamp();
    replica.failedAt = "";
    this.hasData = true;
  }

  fail(replica: Replica): void {
    replica.failedAt = replica.lastFailedAt = timestamp();
    replica.process = undefined;
    this.world.note("replica-failed", `a replica of ${this.name} failed`, replica.node);
  }

  /** `demand` lists the nodes that want the volume. */
  step(demand: string[]): void {
    this.noticeLosses();
    if (this.isFaulted) this.salvage();
    if (!this.hasData)
      while (this.replicas.length < this.wanted && this.spareNode()) this.addReplica(this.spareNode()!);
    if (!this.isFaulted) this.move(demand);
    if (this.engine) this.rebuild();
    if (this.robustness === "degraded") this.degradedSince ??= Date.now();
    else if (this.robustness === "healthy") this.degradedSince = undefined;
  }

  /** Starts the engine, and every replica that can. One that cannot falls behind, and so fails. */
  startOn(node: string): void {
    for (const replica of this.usable()) {
      const manager = this.world.manager(replica.node);
      if (!manager) {
        this.fail(replica);
        continue;
      }
      replica.process = { manager };
      if (!replica.healthyAt) this.heal(replica);
    }
    Object.assign(this, { state: "attached", node, engine: this.world.manager(node), attachError: undefined });
    this.world.note("attach", `${this.name} is attached`, node);
  }

  private usable(): Replica[] {
    return this.replicas.filter((replica) => (this.hasData ? isHealthy(replica) : !replica.failedAt));
  }

  private noticeLosses(): void {
    const healthy = this.replicas.filter(isHealthy);
    for (const replica of this.replicas)
      if (replica.process && replica.process.manager !== this.world.manager(replica.node)) this.fail(replica);
    if (this.isFaulted && healthy.length > 0) this.salvageable = healthy;
    // Neither end is a clean logout, so the node keeps its record.
    if (this.isFaulted) this.becomeDetached();
    else if (this.engine && this.engine !== this.world.manager(this.node)) this.stopProcesses();
  }

  private salvage(): void {
    if (this.world.setting("auto-salvage") !== "true") return;
    for (const replica of this.salvageable) {
      if (!this.replicas.includes(replica) || !this.world.manager(replica.node)) continue;
      replica.failedAt = "";
      this.world.note("salvage", `${this.name} was salvaged`, replica.node);
    }
  }

  private move(demand: string[]): void {
    const { timing } = this.world;
    const isDue = Date.now() >= this.dueAt;
    if (this.state === "detaching") {
      if (!isDue) return this.world.wakeAt(this.dueAt);
      if (this.engine) this.world.logout(this, this.node, this.engine);
      this.becomeDetached();
    }
    if (this.state === "detached") {
      if (demand[0]) this.begin("attaching", demand[0], timing.attach);
    } else if (!demand.includes(this.node)) this.begin("detaching", this.node, timing.attach);
    else if (this.state === "attaching") {
      if (isDue) this.attach();
      else this.world.wakeAt(this.dueAt);
    } else if (!this.engine && this.world.manager(this.node)) this.begin("attaching", this.node, timing.attach);
  }

  private attach(): void {
    const portal = this.world.manager(this.node);
    if (!portal || !this.usable().some(({ node }) => this.world.manager(node))) return;
    const error = this.world.login(this, this.node, portal);
    if (!error) return this.startOn(this.node);
    if (error !== this.attachError) this.world.note("attach-failed", `${this.name}: ${error}`, this.node);
    this.attachError = error;
    this.begin("attaching", this.node, ATTACH_RETRY);
  }

  private begin(state: Volume["state"], node: string, milliseconds: number): void {
    Object.assign(this, { state, node, dueAt: Date.now() + milliseconds });
    this.world.wakeAt(this.dueAt);
  }

  private becomeDetached(): void {
    if (this.state !== "detached") this.world.note("detach", `${this.name} is detached`, this.node);
    this.stopProcesses();
    Object.assign(this, { state: "detached", node: "", attachError: undefined });
  }

  private stopProcesses(): void {
    this.engine = undefined;
    for (const replica of this.replicas) {
      if (replica.process?.rebuiltAt) this.fail(replica);
      replica.process = undefined;
    }
  }

  /** One replica at a time: a failed one if its node is back, or after a wait, a new one elsewhere. */
  private rebuild(): void {
    const rebuilding = this.replicas.find(({ process }) => process?.rebuiltAt);
    if (rebuilding) {
      const { manager, rebuiltAt } = rebuilding.process!;
      if (Date.now() < rebuiltAt!) return this.world.wakeAt(rebuiltAt!);
      rebuilding.process = { manager };
      this.heal(rebuilding);
      this.world.note("rebuilt", `a replica of ${this.name} is rebuilt`, rebuilding.node);
    }
    if (this.robustness === "healthy") {
      this.replicas = this.replicas.filter(isHealthy);
      // An evicted replica goes only once its successor is whole.
      if (this.leaving && this.replicas.length > this.wanted) {
        this.replicas = this.replicas.filter((replica) => replica !== this.leaving);
        this.world.note("evicted", `a replica of ${this.name} has moved`, this.leaving.node);
        this.leaving = undefined;
      }
      this.leaving = this.evicted[0];
      if (!this.leaving) return;
    }

    const failed = this.replicas.filter(({ failedAt }) => failedAt);
    const reusable = failed.find(({ node }) => this.world.schedulable().includes(node));
    const patience = failed.length > 0 ? Number(this.world.setting("replica-replenishment-wait-interval")) * 1000 : 0;
    const replenishAt = (this.degradedSince ?? Date.now()) + patience;
    if (!reusable && Date.now() < replenishAt) return this.world.wakeAt(replenishAt);
    const node = reusable?.node ?? this.spareNode();
    if (!node || !this.world.mayRebuildOn(node)) return;
    const process = { manager: this.world.manager(node)!, rebuiltAt: Date.now() + this.world.timing.rebuild };
    Object.assign(reusable ?? this.addReplica(node), { healthyAt: "", failedAt: "", process });
    this.world.note("rebuild", `a replica of ${this.name} is rebuilding`, node);
    this.world.wakeAt(process.rebuiltAt);
  }

  private spareNode(): string | undefined {
    return this.world.schedulable().find((node) => !this.replicas.some((replica) => replica.node === node));
  }
}
