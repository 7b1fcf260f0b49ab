// Runs Pulumi for the tests of add, replace and rebuild.
import { expect } from "vitest";
import type { Lab } from "../lab";

const TIMEOUTS = { settle: "0s", drain: "15s", boot: "25s", recover: "20s" };

export function driver(current: () => Lab, shared = {}) {
  const outputs: string[] = [];

  async function pulumi(config, ...args: string[]) {
    current().setConfig({ ...shared, ...config, timeouts: { ...TIMEOUTS, ...config.timeouts } });
    const result = await current().run("pulumi", args);
    outputs.push(result.output);
    expect.soft(current().report().violations).toEqual([]);
    return result;
  }

  async function up(config, status = "succeeded") {
    const { exitCode, output } = await pulumi(config, "up", "--yes", "--skip-preview");
    expect([current().outputs().status, exitCode === 0], output).toEqual([status, status === "succeeded"]);
    return output;
  }

  async function changingNothing<Result>(act: () => Promise<Result>) {
    const { changes } = current().report();
    const result = await act();
    expect.soft(current().report().changes).toBe(changes);
    return result;
  }

  return {
    outputs,
    up,
    /** One that is blocked. */
    async preview(config) {
      const { exitCode, output } = await changingNothing(() => pulumi(config, "preview"));
      expect.soft(exitCode, output).not.toBe(0);
      return output;
    },
    async expectNothingToDo(config) {
      expect.soft(await changingNothing(() => up(config))).toContain("nothing to do");
    },
    lastNode: () => current().outputs().runs.at(-1).nodes.at(-1),
    /** As etcd itself lists them. */
    async etcdVoters() {
      const reply = await fetch(`${current().host("cp-1").etcdUrl}/v3/cluster/member/list`, {
        method: "POST",
        body: "{}",
      });
      const { members } = await reply.json();
      return members.flatMap(({ name, isLearner }) => (isLearner ? [] : name)).sort();
    },
  };
}
