// What else on a Flatcar node can stage a release or reboot it.
import { stagedVersion, type UpdateState, updateStateOf } from "../cluster/flatcar";
import { daemonSets, nameOf, nodes } from "../cluster/kube/kinds";
import { listSome } from "../cluster/values";
import { machinesToAsk, noAnswer, takesDown } from "./core/turn";
import { type Finding, type Gate, holdUp, type Subject, type Turn } from "./gate";
import { askEach } from "./look";

const OPERATOR_PREFIX = "flatcar-linux-update.v1.flatcar-linux.net/";
const PAUSED = `${OPERATOR_PREFIX}reboot-paused`;
const BUSY = ["UPDATE_AVAILABLE", "DOWNLOADING", "VERIFYING", "FINALIZING"];
const DISABLE_UPDATES = "set SERVER=disabled in /etc/flatcar/update.conf";

export interface Facts {
  states: Map<string, UpdateState | Error>;
  /** What each subject runs. */
  versions: Map<string, string | Error>;
  /** The agent of the Flatcar Linux Update Operator, and the nodes that it is free to reboot. */
  operator?: { name: string; unpaused: string[] };
}

export const flatcar: Gate<Facts> = {
  name: "flatcar",
  phases: ["pre"],
  // Staging goes on when its connection is lost, and a reboot must not cut it off.
  guardsReboot: true,

  async read(look, turn) {
    if (look.cluster.machines.kind !== "flatcar" || !takesDown(turn)) return undefined;
    const asked = machinesToAsk(look, turn);
    const subjects = turn.subjects.map(({ name }) => name).filter((name) => asked.includes(name));
    const [states, versions, sets, all] = await Promise.all([
      askEach(asked, async (name) => updateStateOf(look.cluster.machine(name))),
      askEach(subjects, async (name) => (await look.facts(name)).version),
      look.list(daemonSets),
      look.list(nodes),
    ]);
    const agent = sets.find(({ spec }) =>
      spec.template.spec.containers.some(({ image }) => image.includes("flatcar-linux-update-operator")),
    );
    const unpaused = all
      .filter(({ metadata: { annotations } }) =>
        Object.keys(annotations).some((key) => key.startsWith(OPERATOR_PREFIX)),
      )
      .filter(({ metadata }) => metadata.annotations[PAUSED] !== "true")
      .map(nameOf);
    return { states, versions, operator: agent && { name: nameOf(agent), unpaused } };
  },

  judge(facts, turn) {
    return [
      ...[...facts.states].flatMap(([node, state]) =>
        state instanceof Error ? [noAnswer(node, state, turn)] : judgeLocksmith(node, state),
      ),
      ...judgeOperator(facts),
      ...turn.subjects.flatMap((subject) => {
        const [state, version] = [facts.states.get(subject.name), facts.versions.get(subject.name)];
        if (!state || state instanceof Error || !version || turn.operation === "rebuild") return [];
        if (version instanceof Error) return [noAnswer(subject.name, version, turn)];
        return judgeSlots(subject, state, version, turn);
      }),
      ...judgeAutomaticUpdates(facts, turn),
    ];
  },
};

/** On any node, not only the subject: one that reboots by itself makes two that are out. */
function judgeLocksmith(node: string, { locksmith }: UpdateState): Finding[] {
  if (!locksmith.active && !locksmith.startsAtBoot) return [];
  const state = locksmith.active ? "is running" : `starts at the next boot, with the strategy ${locksmith.strategy}`;
  return [
    {
      verdict: "block",
      node,
      found: `locksmithd on ${node} ${state}, and reboots it undrained once an update is staged`,
      fix: `On ${node}, run: sudo systemctl mask --now locksmithd`,
    },
  ];
}

function judgeOperator({ operator }: Facts): Finding[] {
  if (!operator?.unpaused.length) return [];
  return [
    {
      verdict: "block",
      found: `the update operator (${operator.name}) may reboot ${listSome(operator.unpaused)} by itself`,
      fix: `Pause it for the roll: kubectl annotate nodes --all --overwrite ${PAUSED}=true`,
    },
  ];
}

function judgeSlots({ name: node, target }: Subject, state: UpdateState, running: string, turn: Turn): Finding[] {
  const { engine } = state;
  if (state.isStaging || BUSY.includes(engine.operation ?? "")) {
    return [{ verdict: "wait", node, found: `${node} is fetching ${engine.version ?? "a release"}` }];
  }
  if (!state.running.successful && turn.operation !== "rollback") {
    const found = `${node} has not marked ${running} good, so a reboot would fall back to the other slot`;
    if (engine.operation) return [{ verdict: "wait", node, found }];
    const fix = `On ${node}, run: sudo systemctl unmask update-engine && sudo systemctl start update-engine`;
    return [{ verdict: holdUp(turn), node, found, fix }];
  }

  // With nothing to install, what is staged is in nobody's way: a reboot boots it, and a rollback sets it aside.
  const installs = turn.operation !== "reboot" && target && target.version !== running;
  const staged = stagedVersion(state);
  if (!installs || engine.operation !== "UPDATED_NEED_REBOOT" || staged === target.version) return [];
  const discard = 'sudo update_engine_client -reset_status && sudo cgpt prioritize "$(rootdev -s /usr)"';
  return [
    {
      verdict: "block",
      node,
      found: `${node} has ${staged ?? "an update"} staged, and takes no other until that is booted or discarded`,
      fix: `Boot it with operation reboot, or discard it on ${node}: ${discard}`,
    },
  ];
}

function judgeAutomaticUpdates({ states }: Facts, turn: Turn): Finding[] {
  if (!turn.survey || !["upgrade", "rollback"].includes(turn.operation)) return [];
  const following = (masked: boolean): string[] =>
    turn.subjects.flatMap(({ name }) => {
      const state = states.get(name);
      if (!state || state instanceof Error) return [];
      return state.engine.automatic && state.engine.masked === masked ? name : [];
    });
  const warn = (names: string[], found: string): Finding[] =>
    names.length > 0 ? [{ verdict: "warn", found, fix: `To keep the version, ${DISABLE_UPDATES}.` }] : [];
  const [unmasked, masked] = [following(false), following(true)];
  return [
    ...warn(unmasked, `automatic updates are on for ${listSome(unmasked)}: the next one overwrites the rollback slot`),
    ...warn(masked, `staging unmasks update-engine on ${listSome(masked)}, which turns automatic updates on`),
  ];
}
