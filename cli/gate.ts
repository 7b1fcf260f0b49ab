import { Command, Option } from "commander";
import type { Cluster } from "../cluster/cluster";
import { connect } from "../cluster/connect";
import { InputError } from "../cluster/errors";
import { nodes } from "../cluster/kube/kinds";
import { suggestion } from "../cluster/values";
import { readJournal } from "../components/journal";
import { targetOf } from "../components/operations/upgrade";
import { unfinishedAttempts } from "../components/record";
import { chooseGates } from "../gates/all";
import { type Phase, phase as phases, type Turn } from "../gates/gate";
import { Look } from "../gates/look";
import { askGates } from "../gates/verdicts";
import { imageOverrideOf, type StackConfig, whereaboutsOf } from "../stacks/config";
import { selectedStackConfig } from "./stack";

export function gateCommand(): Command {
  return new Command("gate")
    .description("ask the gates about one node, once; exits 1 if any would block or wait")
    .argument("<node>", "the node's name")
    .addOption(
      new Option("--phase <phase>", "before its cordon, its uncordon, or after")
        .choices(phases.options)
        .makeOptionMandatory(),
    )
    .action(async (node: string, { phase }: { phase: Phase }) => {
      const config = await selectedStackConfig();
      const cluster = await connect(whereaboutsOf(config));
      try {
        const look = new Look(cluster);
        const turn = await turnFor(cluster, look, config, node.toLowerCase(), phase);
        const results = await askGates(await chooseGates(config), look, turn);
        for (const { gate, verdict, findings } of results) {
          console.log(`${verdict.padEnd(5)} ${gate}`);
          for (const { found, fix } of findings) console.log(`      ${found}${fix ? `\n        fix: ${fix}` : ""}`);
        }
        for (const [gate, { off }] of Object.entries(config.gates)) if (off) console.log(`off   ${gate}: ${off}`);
        if (results.some(({ verdict }) => verdict === "block" || verdict === "wait")) process.exitCode = 1;
      } finally {
        cluster.close();
      }
    });
}

async function turnFor(cluster: Cluster, look: Look, settings: StackConfig, name: string, phase: Phase): Promise<Turn> {
  const member = cluster.members.find((candidate) => candidate.name === name);
  const names = cluster.members.map((candidate) => candidate.name);
  if (!member) throw new InputError(`no node is named "${name}".${suggestion(name, names)}`);

  const history = await readJournal(cluster.kube);
  const attempt = unfinishedAttempts(history).get(name);
  const facts = await look.facts(name).catch(() => undefined);
  const hasTarget = settings.operation === "upgrade" && (settings.version ?? member.listed?.version) !== undefined;
  const survey = { look, settings, history, imageOverride: imageOverrideOf(settings) };
  const target = hasTarget ? await targetOf(survey, member, facts) : undefined;
  const since = {
    bootIdBefore: attempt?.command?.bootId,
    versionBefore: attempt?.before?.version,
    returnedAt: await readySince(look, name),
  };
  return {
    // With no target, the question is whether the node can go down and come back as it is.
    operation: settings.operation === "upgrade" && !target ? "reboot" : settings.operation,
    phase,
    survey: true,
    subjects: [{ name, role: member.role, target, ...(phase === "pre" ? {} : since) }],
    excused: phase === "pre" && attempt ? [name] : [],
    policy: settings,
    now: cluster.kube.now(),
  };
}

async function readySince(look: Look, name: string): Promise<Date | undefined> {
  const node = (await look.list(nodes)).find(({ metadata }) => metadata.name === name);
  const since = node?.status.conditions.find(({ type }) => type === "Ready")?.lastTransitionTime;
  return since ? new Date(since) : undefined;
}
