import type { RollArgs } from "./args";
import type { BoundaryRow } from "./plan/plan";
import { dynamicProvider } from "./pulumi/dynamic";
import { EarlierOutputs } from "./pulumi/earlier-outputs";
import { dropRegistrationMessages } from "./pulumi/overhead";
import * as pulumi from "./pulumi/sdk";
import { known, unknownInPreview } from "./pulumi/values";
import type { RunRecord } from "./record/schema";
import type { Result } from "./update";

/** One paced operation on a cluster's nodes. What depends on it waits for it, and is held back if it fails. */
export class Roll<Operation extends string = string> extends pulumi.ComponentResource {
  /** Only `succeeded` lets `pulumi up` exit with 0. */
  readonly status: pulumi.Output<Result["status"]>;
  /** Oldest first. Undefined when the stack's cluster could not be read. */
  readonly runs: pulumi.Output<RunRecord[] | undefined>;
  /** Each node-local store, with what this run's plan found on each node. */
  readonly stateBoundary: pulumi.Output<BoundaryRow[] | undefined>;
  /** What kept this run from starting. */
  readonly blockers: pulumi.Output<string[]>;
  /** The outcome and the next command, in words. */
  readonly summary: pulumi.Output<string | undefined>;

  constructor(name: string, args: RollArgs<Operation> = {}, opts?: pulumi.ComponentResourceOptions) {
    // Not `args`, which Pulumi would store in the state.
    super("paceline:index:Roll", name, {}, opts);
    const config = pulumi.output(args as Record<string, unknown>);
    // The result holds no secret, even where the config does.
    const result = pulumi.unsecret(config.apply((given) => this.perform(name, given)));
    const isPlanned = (done: Result): boolean => pulumi.runtime.isDryRun() && done.status === "succeeded" && !done.runs;
    this.status = result.status;
    // A preview prints these itself, which reads better than the outputs' JSON.
    this.blockers = pulumi.runtime.isDryRun() ? unknownInPreview() : result.blockers;
    this.summary = pulumi.runtime.isDryRun() ? unknownInPreview() : result.apply((done) => done.summary);
    this.stateBoundary = pulumi.runtime.isDryRun() ? unknownInPreview() : result.apply((done) => done.stateBoundary);
    this.runs = result.apply((done) =>
      isPlanned(done) ? unknownInPreview<Result["runs"]>() : pulumi.output(done.runs),
    );
  }

  protected override async initialize(): Promise<void> {
    // Pulumi calls this from inside `super()`, before the fields are set.
    await Promise.resolve();
    // What depends on the Roll depends on its resources, and a saved plan must list them all. Unlike `apply`, `isSecret`
    // also settles for a value that the preview does not know.
    if (pulumi.runtime.isDryRun()) await pulumi.isSecret(this.status);
    // Pulumi holds back whatever depends on the Roll until this resolves, so after a failure it never does. The
    // non-zero exit code keeps the SDK from reporting the promise as leaked.
    else if ((await known(this.status)) !== "succeeded") await new Promise(() => undefined);
  }

  private async perform(name: string, args: Record<string, unknown>): Promise<Result> {
    dropRegistrationMessages();
    // Known only once all that the Roll depends on is done, which the plan should see.
    await known(this.urn);
    // First, since the engine does nothing else while it starts a provider.
    const earlierRuns = new EarlierOutputs(name, this).list("runs");
    await Promise.allSettled([earlierRuns]);
    // The provider's process starts while the rest of Paceline loads. The log's round trip lets the request leave.
    const provider = dynamicProvider(name, this);
    await pulumi.log.debug("loading Paceline", this);
    // eslint-disable-next-line @typescript-eslint/no-require-imports -- not before the provider has been asked for
    const { update } = require("./update") as typeof import("./update");
    return update({ name, args, parent: this, provider, earlierRuns });
  }
}
