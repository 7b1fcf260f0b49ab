import { z } from "zod";
import type { MachineFacts, Target } from "../../../cluster/machines/machine";
import type { Member } from "../../../cluster/machines/members";
import { describeError, InputError } from "../../../cluster/util/errors";
import { EMPTY_SCHEMATIC } from "../../../cluster/talos/image";
import type { Parsed } from "../../../cluster/util/schemas";
import { askEach } from "../../../gates/framework/cluster-view";
import type { Finding } from "../../../gates/framework/gate";
import { extensionsIn } from "../../../gates/talos/image-lookup";
import { otherCommand, sameCommand } from "../../framework/once";
import type { Operation, PlanContext, Planned, Step, Work } from "../../framework/step";
import { lastRollbacks, lastUpgrades, latestByNode } from "../../record/schema";
import { drain } from "../../steps/drain/step";
import { isStaged, unprovenUpgrade } from "../../steps/install/boot-slots";
import { describeChange, imageFor, runsTarget } from "../../steps/install/images";
import { pullAgain, pullEverywhere } from "../../steps/install/pull";
import { isOnTarget, switchImage } from "../../steps/install/step";
import { applyConfig, tidyConfig } from "../../steps/machine-config/apply";
import { migrate } from "../../steps/migrate/step";
import { repairWhatIsBroken } from "../../steps/migrate/urgent";
import { preflight } from "../../steps/preflight";
import { recover } from "../../steps/recover/step";
import { returnToService } from "../../steps/return";
import { rebootCommand } from "../common/request";
import { type Decision, planEach, selectNodes } from "../common/selection";

export const upgradeConfig = {
  acknowledgeRollback: z.coerce
    .number()
    .int()
    .optional()
    .describe("The number of a rollback's run. Allows upgrading again to what it undid."),
};

declare module "../../framework/settings" {
  interface Settings extends Parsed<typeof upgradeConfig> {}
}

const stepsWith = (...apply: Step[]): Step[] => [
  preflight(isOnTarget, pullAgain),
  ...apply,
  drain(isOnTarget),
  migrate(isOnTarget),
  switchImage("Upgrade"),
  returnToService,
  recover,
];

const [steps, stepsWithConfig] = [stepsWith(), stepsWith(applyConfig)];

export const upgrade: Operation = {
  name: "upgrade",
  componentType: "NodeUpgrade",
  steps: (_, work) => (work?.config ? stepsWithConfig : steps),
  plan: (planContext) =>
    planUpgrade(planContext, async (member, facts) =>
      decideUpgrade(planContext, await targetOf(planContext, member, facts), facts),
    ),
  cleanUp: tidyConfig,
  takesSnapshot: () => true,
  async prepare(run) {
    await pullEverywhere(run);
    await repairWhatIsBroken(run);
  },
};

export async function planUpgrade(planContext: PlanContext, decide: Parameters<typeof planEach>[2]): Promise<Planned> {
  const { work, findings } = await planEach(planContext, await selectNodes(planContext), decide);
  return {
    work,
    findings: [...findings, ...undoneByRollback(planContext, work), ...(await stagedImages(planContext, work))],
  };
}

export async function decideUpgrade(planContext: PlanContext, wanted: Target, facts?: MachineFacts): Promise<Decision> {
  const target = await withExtensions(planContext, wanted, facts);
  if (!facts) return { due: true, target, summary: `? -> ${target.version}` };
  const due = !runsTarget(facts, target);
  return { due, target, summary: due ? describeChange(facts, target) : `runs ${facts.version}` };
}

export async function targetOf(
  planContext: PlanContext,
  { name, listed }: Member,
  facts?: MachineFacts,
): Promise<Target> {
  const version = planContext.settings.version ?? listed?.version;
  if (!version) {
    throw new InputError(
      listed?.problem ?? "paceline:version: not set, and there is no inventory. Set it, such as v1.13.9.",
    );
  }
  if (listed) return { version, image: listed.image, schematic: listed.schematic, extensions: listed.extensions };
  if (!facts) {
    const earlier = latestByNode(planContext.history, (record) => record.target?.version === version).get(name);
    return earlier?.target ?? { version };
  }
  const override = planContext.imageOverride(facts, version);
  if (override) return { version, ...override };
  return {
    version,
    schematic: facts.schematic,
    image: await imageFor(planContext.view.cluster.machine(name), facts, version),
  };
}

/** Spells out a new schematic that is known only by its ID. If the factory does not say, the gates warn. */
async function withExtensions({ view, settings }: PlanContext, target: Target, facts?: MachineFacts): Promise<Target> {
  if (!facts || !target.image || !target.schematic || target.schematic === facts.schematic || target.extensions)
    return target;
  if (target.schematic === EMPTY_SCHEMATIC) return { ...target, extensions: [] };
  const names = settings.gates.imageLookup?.off
    ? undefined
    : await extensionsIn(view, target.image).catch(() => undefined);
  return names ? { ...target, extensions: names.map((name) => name.replace(/^.*\//, "")) } : target;
}

/** Otherwise the next scheduled `up`, from an inventory that nobody has changed, would undo the rollback. */
function undoneByRollback({ history, settings }: PlanContext, work: Work[]): Finding[] {
  const upgrades = lastUpgrades(history);
  const undone = [...lastRollbacks(history).values()].findLast((rollback) => {
    const { run = Infinity, target: tried } = upgrades.get(rollback.node) ?? {};
    const isTriedAgain = ({ due, target }: Work): boolean => due && !!tried && !!target && runsTarget(tried, target);
    return run < rollback.run && work.some(isTriedAgain);
  });
  if (!undone || undone.run <= (settings.acknowledgeRollback ?? 0)) return [];
  return [
    {
      verdict: "block",
      found: `run ${undone.run} rolled ${undone.node} back from this very target`,
      fix: `Choose another version, or try it again with: ${sameCommand({ acknowledgeRollback: undone.run })}`,
    },
  ];
}

async function stagedImages({ view, history }: PlanContext, work: Work[]): Promise<Finding[]> {
  const upgrades = lastUpgrades(history);
  const latest = latestByNode(history);
  const targets = new Map(work.filter(({ due, from }) => due && from).map(({ node, target }) => [node, target]));
  const answers = await askEach([...targets.keys()], async (node): Promise<Omit<Finding, "node"> | undefined> => {
    const facts = await view.facts(node);
    const next = await view.cluster.machine(node).nextBoot(facts);
    const earlier = upgrades.get(node);
    if (next?.switches && next.version === targets.get(node)?.version) {
      return {
        verdict: "warn",
        found: `${next.version} is installed and awaiting a reboot, so it is not installed again`,
      };
    }
    const danger = "so an install would delete the running image";
    if (isStaged(earlier, facts, next)) {
      if (earlier?.target?.version === targets.get(node)?.version) return undefined;
      const found = `its next boot would run ${earlier?.target?.version}, ${danger}`;
      return {
        verdict: "block",
        found,
        fix: `Roll it back first: ${otherCommand({ operation: "rollback", nodes: [node] })}`,
      };
    }
    const isStale = next?.version && latest.get(node)?.notes.staleDefault === next.version;
    if (next?.switches && !isStale && view.cluster.machines.kind === "talos") {
      const found = `its next boot would run ${next.version ?? "another image"}, ${danger}`;
      return {
        verdict: "block",
        found,
        fix: `Undo it with \`talosctl rollback\`, or boot that image first: ${rebootCommand(node, history)}`,
      };
    }
    const unproven = unprovenUpgrade(history, node, facts);
    if (!unproven || runsTarget(facts, targets.get(node) ?? facts)) return undefined;
    const { version } = unproven.rollbackPlan ?? {};
    return {
      verdict: "warn",
      found: `${facts.version} has not been seen to work on it, so a rollback still leads to ${version}, by a new install`,
    };
  });
  return [...answers].flatMap(([node, answer]): Finding[] => {
    if (!(answer instanceof Error)) return answer ? [{ ...answer, node }] : [];
    return [{ verdict: "block", node, found: `could not read its boot default: ${describeError(answer)}` }];
  });
}
