import * as pulumi from "./sdk";
import { withOnce } from "../framework/once";
import type { ShellStep } from "../framework/step";
import type { ShellResult } from "../record/schema";
import type { StepResult } from "./protocol";
import { type StepArgs, StepResource } from "./resources";
import { keepShell, runShell } from "./shell";
import { known, unknownInPreview } from "./values";

// The program is not told which command runs it, and these look the same from here.
const SKIPPED =
  "this step was skipped, so the roll cannot go on. Use paceline:nodes in place of --target. " +
  "For `pulumi refresh` or `destroy`, leave out --run-program and PULUMI_RUN_PROGRAM.";

/**
 * Registers the steps of a roll as one chain, in which each depends on the one before it. A preview registers them all. An update waits for each, so that the caller can
 * stop after one that failed: a step's failure is data, and Pulumi would go on to the next.
 */
export class Sequence {
  status: StepResult["status"] = "succeeded";
  /** Why the run stopped, where no step knows. */
  reason?: string;
  runNumber?: number;
  /** Pulumi has skipped a step that was due, as it does under `--target`. */
  wasSkipped = false;

  private readonly startedAt = Date.now();
  /** The resource that the next one depends on. */
  private last?: pulumi.Resource;
  private commands: pulumi.Output<ShellResult>[] = [];

  constructor(
    private readonly roll: string,
    private readonly provider: pulumi.ProviderResource,
  ) {}

  get isGoing(): boolean {
    return this.status === "succeeded";
  }

  async step(
    step: string,
    name: string,
    parent: pulumi.Resource,
    args: Omit<StepArgs, "roll">,
  ): Promise<StepResult | undefined> {
    const commands = args.due && this.commands.length > 0 ? pulumi.jsonStringify(this.commands) : undefined;
    if (commands) this.commands = [];
    const resource = await StepResource.register(
      step,
      name,
      { ...args, roll: this.roll, commands },
      { parent, provider: this.provider, dependsOn: this.last },
    );
    await this.append(resource);
    if (!args.due || pulumi.runtime.isDryRun()) return undefined;

    const result = await resource.outcome();
    const isStale = result.at < this.startedAt;
    const { status, message = "" } = isStale ? { status: "failed" as const, message: SKIPPED } : result;
    this.wasSkipped ||= isStale;
    if (isStale) this.reason ??= SKIPPED;
    else this.runNumber = result.run ?? this.runNumber;
    if (status !== "succeeded") {
      if (this.isGoing) this.status = status;
      await pulumi.log.error(status === "paused" ? `paused: ${withOnce(message)}` : withOnce(message), resource);
    }
    return isStale ? undefined : result;
  }

  /** Its result goes to the next step, which records it. */
  async shell(
    step: ShellStep,
    name: string,
    parent: pulumi.Resource,
    environment: Record<string, string>,
  ): Promise<void> {
    // The run's number changes the Command's inputs, so that it runs again in every run.
    const run = pulumi.runtime.isDryRun() ? unknownInPreview<string>() : String(this.runNumber);
    const status = this.isGoing ? "running" : this.status;
    const all = { ...environment, PACELINE_RUN: run, PACELINE_STATUS: environment.PACELINE_STATUS ?? status };
    const { resource, result } = await runShell(name, step, all, { parent, dependsOn: this.last });
    await this.append(resource);
    this.commands.push(result);
    if (pulumi.runtime.isDryRun()) return;

    const { exitCode, output } = await known(result);
    // The provider shows a failure's output, once it has taken the secrets that it knows of out of it.
    if (exitCode === 0 && output && !step.quiet) await pulumi.log.info(output, resource);
    if (exitCode === 0) return;
    if (this.isGoing) this.status = "failed";
    await pulumi.log.error(`${step.name} exited with ${exitCode}`, resource);
  }

  async pause(reason: string, parent: pulumi.Resource): Promise<void> {
    this.status = "paused";
    this.reason = reason;
    await pulumi.log.error(`paused: ${withOnce(reason)}`, parent);
  }

  /** The resource of a command that is not due. Leaving it out would delete it, which counts as a change. */
  async idleShell(name: string, parent: pulumi.Resource): Promise<void> {
    await this.append(await keepShell(name, { parent, dependsOn: this.last }));
  }

  private async append(resource: pulumi.Resource): Promise<void> {
    this.last = resource;
    // Pulumi lists resources in the order in which they reach it.
    await known(resource.urn);
  }
}
