import * as pulumi from "./pulumi/sdk";
import { ASKED_TO_PAUSE } from "./framework/pause";
import type { Settings } from "./framework/settings";
import { type Operation, shellHooksOf, type ShellStep, type Work } from "./framework/step";
import { whyClosed } from "./framework/windows";
import { withoutStackTraces } from "./pulumi/overhead";
import { Sequence } from "./pulumi/sequence";

/** What the nodes of one roll share. */
export interface NodeArgs {
  /** The name of the Roll. */
  roll: string;
  operation: Operation;
  settings: Settings;
  /** For the operator's commands. */
  environment: Record<string, string>;
  /** By the cluster's clock. */
  now(): Date;
  isPauseRequested(): Promise<boolean>;
}

/** One node, and the parent of its steps. Its type names the operation, as in `paceline:index:NodeUpgrade`. */
export class NodeComponent extends pulumi.ComponentResource {
  private readonly prefix: string;

  constructor(
    node: string,
    private readonly args: NodeArgs,
    opts: pulumi.ComponentResourceOptions,
  ) {
    // No inputs: the settings hold secrets, and Pulumi would store them in the state.
    super(`paceline:index:${args.operation.componentType}`, `${args.roll}-${node}`, {}, opts);
    this.prefix = `${args.roll}-${node}`;
  }

  /** Adds the node's steps to the chain, so that its first depends on the last of the node before it. */
  async registerSteps(sequence: Sequence, work: Work): Promise<void> {
    const { operation, settings } = this.args;
    const { node, due } = work;
    const { beforeNode, afterNode } = shellHooksOf(settings);
    // Preflight would pause as well, but only after the hook. Begin has checked a node that resumes.
    const wouldStart = beforeNode && due && !work.resumes && !pulumi.runtime.isDryRun();
    const closed = wouldStart && whyClosed(settings.windows, this.args.now());
    if (closed) return sequence.pause(closed, this);
    if (wouldStart && (await this.args.isPauseRequested())) return sequence.pause(ASKED_TO_PAUSE, this);

    await this.registerCommand(sequence, work, beforeNode);
    for (const step of operation.steps(settings, work)) {
      if (!sequence.isGoing) break;
      if ("command" in step) await this.registerCommand(sequence, work, step);
      else await sequence.step(step.name, this.prefix, this, { due, node });
    }
    if (sequence.status === "failed") await this.registerCommand(sequence, work, operation.afterFailure?.(settings));
    await this.registerCommand(sequence, work, afterNode, { PACELINE_STATUS: sequence.status });
  }

  private async registerCommand(
    sequence: Sequence,
    work: Work,
    step: ShellStep | undefined,
    more: Record<string, string> = {},
  ): Promise<void> {
    if (!step) return;
    const name = `${this.prefix}-${step.name}`;
    if (!work.due) return sequence.idleShell(name, this);
    await sequence.shell(step, name, this, {
      ...this.args.environment,
      PACELINE_NODE: work.node,
      PACELINE_ROLE: work.role,
      PACELINE_FROM_VERSION: work.from ?? "",
      PACELINE_TO_VERSION: work.target?.version ?? work.from ?? "",
      PACELINE_IMAGE: work.target?.image ?? "",
      ...more,
    });
  }
}

/** The components of a roll's nodes. Each is registered when it is first asked for. */
export class NodeComponents {
  private readonly byName = new Map<string, NodeComponent>();

  constructor(
    readonly args: NodeArgs,
    private readonly parent: pulumi.Resource,
  ) {}

  of(node: string): NodeComponent {
    const component =
      this.byName.get(node) ?? withoutStackTraces(() => new NodeComponent(node, this.args, { parent: this.parent }));
    this.byName.set(node, component);
    return component;
  }
}
