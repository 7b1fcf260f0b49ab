import { relative } from "node:path";
import type { dynamic } from "@pulumi/pulumi";
import { DynamicResource, providerText, typeOf } from "./dynamic";
import { withoutStackTraces } from "./overhead";
import { type NoticeInputs, type NoticeOutputs, type StepInputs, stepResult, type StepResult } from "./protocol";
import * as pulumi from "./sdk";
import { known } from "./values";

// The providers below have no `delete` and no `read`, which Pulumi would take from the state of an older install, so
// `destroy` and `refresh` never touch a node. A preview calls only `diff`, and so never loads the real code.
/* eslint-disable @typescript-eslint/no-require-imports -- these functions travel as text, without their module */
type Provider = typeof import("./provider");
type Path = typeof import("node:path");

/** Relative, so that a stack keeps working when its project moves. */
const providerPath = relative(process.cwd(), require.resolve("./provider"));

const STEP = providerText((file): dynamic.ResourceProvider => {
  const run = (inputs: unknown) => (require((require("node:path") as Path).resolve(file)) as Provider).perform(inputs);
  return {
    diff: (_id, _olds, news: StepInputs) => Promise.resolve({ changes: news.due }),
    create: async (news: StepInputs) => ({ id: news.step, outs: await run(news) }),
    update: async (_id, _olds, news) => ({ outs: await run(news) }),
  };
}, providerPath);

const NOTICE = providerText((file): dynamic.ResourceProvider => {
  const load = () => require((require("node:path") as Path).resolve(file)) as Provider;
  return {
    diff: (_id, { told, failure }: NoticeOutputs, { reasons }: NoticeInputs) =>
      Promise.resolve({ changes: failure !== "" || reasons.some((reason) => !told.includes(reason)) }),
    create: async (news) => ({ id: "notice", outs: await load().tell(news, []) }),
    update: async (_id, { told }: NoticeOutputs, news) => ({ outs: await load().tell(news, told) }),
  };
}, providerPath);

const IDENTITY = providerText((): dynamic.ResourceProvider => {
  const { randomUUID } = require("node:crypto") as typeof import("node:crypto");
  const record = ({ cluster }: IdentityInputs) => ({ recorded: cluster, stackId: randomUUID() });
  return {
    diff: (_id, { recorded }: { recorded: string }, { cluster, confirmed }: IdentityInputs) =>
      Promise.resolve({ changes: cluster !== "" && cluster !== recorded && (recorded === "" || confirmed) }),
    create: (news: IdentityInputs) => Promise.resolve({ id: "cluster", outs: record(news) }),
    update: (_id, _olds, news: IdentityInputs) => Promise.resolve({ outs: record(news) }),
  };
});
/* eslint-enable @typescript-eslint/no-require-imports */

export type StepArgs = { [Key in keyof Omit<StepInputs, "row" | "step">]: pulumi.Input<StepInputs[Key]> };

type StepOptions = pulumi.CustomResourceOptions & { parent: pulumi.Resource };

/** It runs when it is `due`: what was observed on the cluster decides, and not what the state remembers. */
export class StepResource extends DynamicResource {
  declare private readonly result: pulumi.Output<string>;

  static async register(step: string, name: string, args: StepArgs, opts: StepOptions): Promise<StepResource> {
    // As a plain string. The Output would make the step depend on its parent, which is waiting for the step.
    const row = await known(pulumi.createUrn(name, typeOf(step), opts.parent));
    const given = Object.entries(args).filter(([, value]) => value !== undefined);
    const inputs = { ...Object.fromEntries(given), step, row, result: undefined };
    return withoutStackTraces(() => new StepResource(step, name, STEP, inputs, opts));
  }

  /** Never settles in a preview. */
  async outcome(): Promise<StepResult> {
    return stepResult.parse(await known(this.result));
  }
}

export class NoticeResource extends DynamicResource {
  /** Empty unless the webhook did not take it. */
  declare readonly failure: pulumi.Output<string>;

  constructor(
    name: string,
    args: { reasons: string[]; call: pulumi.Input<string> },
    opts: pulumi.CustomResourceOptions,
  ) {
    super("Notice", name, NOTICE, { ...args, told: undefined, failure: undefined }, opts);
  }
}

interface IdentityInputs {
  /** Empty while the run is blocked, since the config may then be pointing at the wrong cluster. */
  cluster: string;
  /** The operator has said that the stack is meant for this cluster. */
  confirmed: boolean;
}

/** Remembers, in the stack's state, which cluster the stack is for. */
export class ClusterIdentity extends DynamicResource {
  declare readonly recorded: pulumi.Output<string>;
  declare readonly stackId: pulumi.Output<string>;

  constructor(name: string, args: IdentityInputs, opts: pulumi.CustomResourceOptions) {
    super("Cluster", name, IDENTITY, { ...args, recorded: undefined, stackId: undefined }, opts);
  }
}
