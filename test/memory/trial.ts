// Plays one scenario: an operator runs `pulumi up` for each wish, and resumes once the faults have passed.
import { EPOCH, MINUTE, SECOND } from "./clock";
import { World } from "./cluster/world";
import { stackConfig } from "./config";
import { Faults } from "./faults";
import { Process, type Stack } from "./host/process";
import type { Product } from "./host/product";
import { Network } from "./network";
import { Outcomes, type Update } from "./outcomes";
import { Referee, type Violation } from "./referee";
import { type Fault, nodeNames, type Scenario, type Wish } from "./scenario";

/** For pods to start and nodes to boot. */
const SETTLE_MS = 70 * SECOND;
const LONGEST_UPDATE_MS = 60 * MINUTE;
const LATE_IN_THE_DAY = EPOCH + 20 * 60 * MINUTE;

export interface Result {
  violations: Violation[];
  updates: Update[];
  struck: Fault[];
  calls: number;
  log: string[];
  world: World;
  /** Those that the first stack has ever had, as `Drain roll-w-1`. */
  resources: string[];
}

export async function play(product: Product, scenario: Scenario): Promise<Result> {
  const rehearsal = new Trial(product, scenario);
  const result = await rehearsal.play();
  // A window's end is in the config from the start, so it takes a rehearsal to find the moment that the fault names.
  const closing = rehearsal.faults.windowClosesAt;
  return closing ? new Trial(product, scenario, closing).play() : result;
}

class Trial {
  readonly faults: Faults;
  private readonly world: World;
  private readonly network: Network;
  private readonly referee: Referee;
  private readonly outcomes: Outcomes;
  private readonly stacks = ["home", "other"].map((id): Stack => ({ id, resources: new Map(), outputs: {} }));
  private readonly beside: Promise<unknown>[] = [];
  private started = 0;
  private wish!: Wish;

  constructor(
    private readonly product: Product,
    private readonly scenario: Scenario,
    private readonly closing?: { update: string; time: number },
  ) {
    this.world = new World(scenario.cluster, scenario.delays);
    this.network = new Network(this.world);
    this.referee = this.world.observer = new Referee(this.world, scenario);
    const [firstNode = ""] = scenario.nodes ?? nodeNames(scenario.cluster);
    this.faults = new Faults(this.world, this.referee, this, scenario.faults ?? [], firstNode);
    this.outcomes = new Outcomes(this.world, this.referee, scenario, this.faults.struck);
    this.network.atBoundary = (call, side) => this.faults.atBoundary(call, side);
  }

  async play(): Promise<Result> {
    const { world, referee, outcomes, faults, network } = this;
    await world.clock.run(this.operate());
    const { violations } = referee;
    return {
      violations,
      updates: outcomes.updates,
      resources: [...this.stacks[0]!.resources.keys()],
      struck: faults.struck,
      calls: network.calls,
      log: world.log,
      world,
    };
  }

  runBeside(first: Process, where: "same stack" | "other stack"): void {
    const stack = where === "same stack" ? first.stack : this.stacks.find((other) => other !== first.stack)!;
    this.beside.push(this.world.clock.sleep(3 * SECOND).then(() => this.up(stack)));
  }

  private async operate(): Promise<void> {
    const { wishes } = this.scenario;
    const [home] = this.stacks as [Stack];
    await this.world.clock.sleep(SETTLE_MS);
    for (const wish of wishes) {
      this.wish = wish;
      this.outcomes.begin(wish);
      const isLast = wish === wishes.at(-1);
      let isDone = await this.upAndWait(home, wish.outsideWindow);
      if (wish.abandoned && !isLast) continue;
      // At once, while the faults may still last, and then when they have passed.
      if (!isDone && this.faults.overAt > this.world.clock.now) isDone = await this.upAndWait(home);
      if (!isDone && this.outcomes.isWorthResuming) {
        if (isLast) this.faults.disarm();
        await this.settle();
        await this.upAndWait(home);
      }
      await this.settle();
    }
  }

  private async settle(): Promise<void> {
    const { clock } = this.world;
    await clock.sleep(Math.max(0, this.faults.overAt - clock.now) + SETTLE_MS);
  }

  private async upAndWait(stack: Stack, isOutsideWindow = false): Promise<boolean> {
    const { machines, clock } = this.world;
    const isAnyOff = (): boolean => machines.some(({ isShutDown }) => isShutDown);
    if (this.wish.switchesOn && isAnyOff()) {
      for (const machine of machines) machine.switchOn();
      await clock.sleep(SETTLE_MS);
    }
    const { status } = await this.up(stack, isOutsideWindow);
    while (this.beside.length > 0) await this.beside.pop();
    return status === "succeeded" || (status === "paused" && this.wish.operation === "shutdown" && isAnyOff());
  }

  private async up(stack: Stack, isOutsideWindow = false): Promise<Update> {
    const { world, scenario, wish, network, faults } = this;
    const name = `update ${++this.started}`;
    const hasWindow = scenario.faults?.some(({ kind }) => kind === "window closes");
    const closesAt = this.closing?.update === name ? this.closing.time : hasWindow ? LATE_IN_THE_DAY : undefined;
    const windowEnd = isOutsideWindow ? EPOCH : closesAt;
    const update = new Process(name, world.clock, stack, stackConfig(scenario, wish, windowEnd));
    if (windowEnd !== undefined) this.referee.windowEnds.set(update, windowEnd);
    world.note(`${name} of stack ${stack.id} starts: ${wish.operation} ${wish.version ?? ""}`);
    update.after(LONGEST_UPDATE_MS, () => {
      this.referee.harm("hang", `${name} was still running after an hour`);
      update.end();
    });

    const isCalm = !isOutsideWindow && (faults.overAt === 0 || faults.overAt + SETTLE_MS <= world.clock.now);
    const judge = this.outcomes.expect(update, isCalm);
    return judge(await this.product.up({ update, network }));
  }
}
