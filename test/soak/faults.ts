// Each fault strikes one roll, and returns when that roll has ended and the cause has been mended.
import assert from "node:assert/strict";
import { on } from "node:events";
import { copyFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { letLeaseExpire, signal } from "../drive";
import type { RunningCommand } from "../lab";
import type { Trial } from "./trial";

type Fault = (trial: Trial) => Promise<unknown>;

const PROVIDER = /dynamic-provider/;

const changesTo = ({ lab }: Trial) => lab.history().filter(({ kind }) => kind === "change");
const endsOr = (up: RunningCommand, milliseconds: number) => Promise.race([up.done, sleep(milliseconds)]);

async function kill(trial: Trial, victims: (up: RunningCommand) => number[]): Promise<void> {
  const { up } = await trial.startUntil();
  signal(victims(up), "SIGKILL");
  await up.done;
  await trial.pulumi("cancel", "--yes");
}

const killEverything: Fault = (trial) => kill(trial, (up) => trial.processesOf(up));

function apiFault(kind: string, match = "", times = 4): Fault {
  return async (trial) => {
    const { up } = await trial.startUntil();
    trial.lab.api.fault({ kind, match, times, skip: trial.draw(4), for: 1500 });
    await up.done;
    trial.lab.api.restore();
  };
}

function endpointFault(fault: string): Fault {
  return async (trial) => {
    const { up } = await trial.startUntil();
    const endpoints = trial.pick([["cp-1"], ["cp-1", "cp-2", "cp-3"]]).map(trial.lab.host);
    for (const { spec } of endpoints) spec.faults = [fault];
    await endsOr(up, 1000);
    for (const { spec } of endpoints) spec.faults = [];
    await up.done;
  };
}

function nodeFault(fault: string, installs = 1): Fault {
  return async (trial) => {
    const node = trial.pick(trial.nodes);
    trial.notes.push(`on ${node}`);
    trial.installsAllowed[node] = installs;
    trial.lab.host(node).spec.faults = [fault];
    await trial.start().done;
    await trial.lab.reviveNode(node);
    trial.lab.host(node).spec.faults = [];
  };
}

export const faults: Record<string, Fault> = {
  async "ctrl-c"(trial) {
    const before = trial.lab.report().nodes;
    const { up, node } = await trial.startUntil();
    const pressed = performance.now();
    signal([-up.child.pid], "SIGINT");
    const { output } = await up.done;
    trial.notes.push(`ended ${Math.round(performance.now() - pressed)} ms later`);
    const { installs, cordoned } = trial.lab.report().nodes[node];
    const wasInAStep = output.includes("cancelled by the operator");
    assert(!(wasInAStep && cordoned && installs === before[node].installs), `${node} is unchanged, but still cordoned`);
  },
  "kill-engine": (trial) => kill(trial, (up) => [up.child.pid]),
  "kill-provider": (trial) => kill(trial, (up) => trial.processesOf(up, PROVIDER)),
  "kill-everything": killEverything,

  async "suspended-past-the-lease"(trial) {
    trial.shiftClock(0);
    const { up } = await trial.startUntil(["Drain", "Upgrade"]);
    const provider = trial.processesOf(up, PROVIDER);
    signal(provider, "SIGSTOP");
    await sleep(500);
    await letLeaseExpire(trial.lab);
    trial.shiftClock(200_000);
    const asleep = changesTo(trial).length;
    signal(provider, "SIGCONT");
    await up.done;
    const disruptive = /Upgrade|Reboot|eviction|\/nodes\//;
    assert.deepEqual(
      changesTo(trial)
        .slice(asleep)
        .filter(({ text }) => disruptive.test(text)),
      [],
    );
    trial.env = {};
  },

  "api-drops": apiFault("drop"),
  "api-429": apiFault("429"),
  "api-500": apiFault("500"),
  "api-503": apiFault("503"),
  "api-hangs": apiFault("hang", "", 1),
  "api-vanishes": apiFault("vanish", "", 1),
  "api-loses-replies": apiFault("lose-reply", "^(POST|PATCH|DELETE)", 6),
  async "watch-gone"(trial) {
    trial.lab.api.fault({ kind: "gone", match: "watch=true", times: 20, skip: trial.draw(10) });
    await trial.start().done;
    trial.lab.api.restore();
  },
  "talos-unavailable": endpointFault("api-unavailable"),
  "talos-hangs": endpointFault("api-hangs"),
  "talos-loses-reply": nodeFault("reply-lost"),

  "never-returns": nodeFault("never-returns"),
  "returns-old-version": nodeFault("returns-old-version", 2),

  async "second-node-fails"(trial) {
    const { up } = await trial.startUntil(["Drain", "Return", "Recover"]);
    const other = ["w-3", "w-1", "w-2"].find((name) => !trial.nodes.includes(name));
    await trial.lab.failNode(other);
    await endsOr(up, 4000);
    await trial.lab.reviveNode(other);
    await up.done;
  },

  async "etcd-member-stops"(trial) {
    trial.aimAt(["cp-2", "cp-3"]);
    const up = trial.start();
    // Any earlier, and the nodes gate would see the stopped service and stand in for the etcd gate.
    await up.waitForOutput(/paceline:Preflight roll-cp-\d (created|updated)/);
    await trial.lab.context.etcd.stop("cp-1", "SIGKILL");
    await endsOr(up, 6000);
    await trial.lab.context.etcd.start("cp-1");
    await up.done;
  },

  async "replica-fails"(trial) {
    trial.aimAt(["w-1", "w-2"]);
    trial.lab.context.timing.rebuild = 2500;
    const up = trial.start();
    await up.waitForOutput(/paceline:Preflight roll-w-1 (created|updated)/);
    trial.lab.addons.longhorn.failReplica("db", "w-2");
    await up.done;
  },

  async "rival-cordons"(trial) {
    const other = ["w-3", "w-1", "w-2"].find((name) => !trial.nodes.includes(name));
    const setCordon = (unschedulable: boolean) =>
      trial.lab.kube("PATCH", `/api/v1/nodes/${other}?fieldManager=rival`, { spec: { unschedulable } });
    const up = trial.start();
    // The first journal entry for a node is written once its gates have passed.
    for await (const [{ path }] of on(trial.lab.api, "call", { signal: AbortSignal.timeout(60_000) }))
      if (/configmaps\/paceline-run-\d+-/.test(path)) break;
    await setCordon(true);
    await endsOr(up, 2000);
    await setCordon(false);
    await up.done;
  },

  async "unrelated-resource-fails"(trial) {
    const trigger = join(trial.lab.projectDir, "fail-now");
    trial.env = { WITH_UNRELATED_RESOURCE: "yes" };
    const { up } = await trial.startUntil();
    writeFileSync(trigger, "");
    await up.done;
    rmSync(trigger);
    trial.env = {};
  },

  async "second-stack"(trial) {
    const { projectDir } = trial.lab;
    const name = `rival-${trial.seed}`;
    trial.configure({ ...trial.config, nodes: trial.nodes.slice(1) });
    copyFileSync(join(projectDir, "Pulumi.lab.yaml"), join(projectDir, `Pulumi.${name}.yaml`));
    trial.configure({ ...trial.config, nodes: trial.nodes });
    await trial.pulumi("stack", "init", name, "--no-select");
    const first = trial.start();
    await sleep(trial.draw(600));
    await Promise.all([first.done, trial.start("--stack", name).done]);
  },

  async "target-picks-later-node"(trial) {
    await killEverything(trial);
    const later = `**roll-${trial.nodes[1]}`;
    await trial.start(...[later, ...trial.pick([[], ["**:Begin::roll"]])].flatMap((urn) => ["--target", urn])).done;
  },

  async "refresh-and-destroy"(trial) {
    await killEverything(trial);
    await sleep(300);
    const before = changesTo(trial).length;
    for (const command of ["refresh", "destroy"]) {
      const { exitCode, output } = await trial.pulumi(
        command,
        "--yes",
        "--skip-preview",
        ...(command === "refresh" ? ["--clear-pending-creates"] : []),
      );
      assert.equal(exitCode, 0, output);
    }
    assert.deepEqual(changesTo(trial).slice(before), []);
    await letLeaseExpire(trial.lab);
  },

  async "config-changes"(trial) {
    await killEverything(trial);
    trial.configure({ ...trial.config, rebootMode: "powercycle", nodes: trial.nodes.toReversed(), maxNodes: 2 });
  },

  async "state-lost"(trial) {
    await killEverything(trial);
    const empty = { version: 3, checkpoint: { stack: "organization/paceline/lab" } };
    writeFileSync(join(trial.lab.context.directory, "state/.pulumi/stacks/paceline/lab.json"), JSON.stringify(empty));
    await letLeaseExpire(trial.lab);
  },

  async "clock-is-off"(trial) {
    trial.shiftClock(trial.pick([-7, 7]) * 60_000);
    await killEverything(trial);
  },

  // A file in the folder's place, since permissions do not stop root.
  async "state-unwritable"(trial) {
    const state = join(trial.lab.context.directory, "state");
    const { up } = await trial.startUntil(["Drain", "Upgrade"], trial.nodes.slice(0, 1));
    renameSync(state, `${state}.away`);
    writeFileSync(state, "");
    const { exitCode } = await up.done;
    rmSync(state);
    renameSync(`${state}.away`, state);
    assert.notEqual(exitCode, 0, "the update succeeded without its state");
    await trial.pulumi("cancel", "--yes");
  },
};
