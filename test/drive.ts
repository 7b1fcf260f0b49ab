// Runs Paceline in a lab the way that a user does.
import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import type { V1NodeList } from "@kubernetes/client-node";
import type { RunRecord } from "../components/record/schema";
import type { Lab, RunningCommand } from "./lab";
import { withDescendants } from "./lab/services/crash";

export const UP = ["up", "--yes", "--skip-preview"];
export const LEASE = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/paceline";
export const ON_WORKERS_ONLY = { taints: [{ key: "node-role.kubernetes.io/control-plane", effect: "NoSchedule" }] };

/** One control-plane node that is up to date and runs no workloads, so that a test pays only for its workers. */
export const idleControlPlane = (version = "v1.13.9") => ({
  name: "cp-1",
  role: "controlplane",
  version,
  ...ON_WORKERS_ONLY,
});
export const worker = (name: string, more: object = {}) => ({ name, role: "worker", version: "v1.13.7", ...more });

async function pulumi(lab: Lab, args: string[], shouldSucceed: boolean): Promise<string> {
  const { exitCode, output } = await lab.run("pulumi", [...args, "--suppress-outputs"]);
  assert.equal(exitCode === 0, shouldSucceed, output);
  return output;
}

export const previews = (lab: Lab) => pulumi(lab, ["preview"], true);
export const previewFails = (lab: Lab) => pulumi(lab, ["preview"], false);
export const rolls = (lab: Lab, ...more: string[]) => pulumi(lab, [...UP, ...more], true);
export const rollFails = (lab: Lab, ...more: string[]) => pulumi(lab, [...UP, ...more], false);

export const runs = (lab: Lab) => lab.outputs().runs as RunRecord[];
export const lastRun = (lab: Lab) => runs(lab).at(-1)!;
export const attemptOn = (lab: Lab, node: string) => lastRun(lab).nodes.find((record) => record.node === node)!;
export const nodeState = (lab: Lab, node: string) => lab.report().nodes[node];

export async function expectNoChange(lab: Lab, act: () => Promise<unknown>): Promise<void> {
  const changes = () =>
    lab
      .history()
      .filter(({ kind }) => kind === "change")
      .map(({ text }) => text);
  const before = changes().length;
  await act();
  assert.deepEqual(changes().slice(before), []);
}

export async function holdsLease(lab: Lab): Promise<boolean> {
  return (await lab.kube("GET", LEASE)).status === 200;
}

/** The nodes that have a taint of Paceline's. */
export async function taintedNodes(lab: Lab): Promise<string[]> {
  const { items } = (await lab.kube<V1NodeList>("GET", "/api/v1/nodes")).body;
  return items
    .filter(({ spec }) => spec?.taints?.some(({ key }) => key.startsWith("paceline.")))
    .map(({ metadata }) => metadata!.name!);
}

/** Stands for waiting out the three minutes for which a dead run's Lease lasts. */
export async function letLeaseExpire(lab: Lab): Promise<void> {
  await lab.kube("PATCH", LEASE, { spec: { renewTime: "2020-01-01T00:00:00.000000Z" } });
}

export const startRoll = (lab: Lab, ...more: string[]) => lab.spawn("pulumi", [...UP, "--suppress-outputs", ...more]);

export const reaches = (up: RunningCommand, step: string, node: string) =>
  up.waitForOutput(new RegExp(`paceline:${step} roll-${node} (creating|updating)`));

export function signal(pids: number[], name: NodeJS.Signals): void {
  for (const pid of pids) {
    try {
      process.kill(pid, name);
    } catch {
      // It has ended by itself.
    }
  }
}

/** As when the computer dies, and the operator then frees the stack. */
export async function killRoll(lab: Lab, up: RunningCommand): Promise<void> {
  signal(withDescendants(up.child.pid!), "SIGKILL");
  await up.done;
  await lab.run("pulumi", ["cancel", "--yes"]);
}

/** Everything that Pulumi has stored: the state, its backups and its history. */
export function storedState(lab: Lab): string {
  const entries = readdirSync(join(lab.context.directory, "state"), { recursive: true, withFileTypes: true });
  return entries
    .filter((entry) => entry.isFile())
    .map((entry) => readFileSync(join(entry.parentPath, entry.name), "utf8"))
    .join("\n");
}
