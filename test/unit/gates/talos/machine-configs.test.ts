// Against the real talosctl, on configs that it generates itself. Nothing here makes it connect anywhere.
import { execFileSync } from "node:child_process";
import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import semver from "semver";
import { afterAll, beforeAll, describe, expect, it, onTestFinished, vi } from "vitest";
import { machineSettings } from "../../../../cluster/talos/machine-settings";
import { InputError } from "../../../../cluster/util/errors";
import { machineConfigsGate } from "../../../../gates/talos/machine-configs";
import { labTalosctl } from "../../../lab/talos/talosctl";
import { standIn } from "../../stand-ins/api";

const folder = mkdtempSync(join(tmpdir(), "paceline-configs-"));
const generated = join(folder, "generated configs");
let talosctl, version;

beforeAll(async () => {
  ({ path: talosctl, version } = await labTalosctl());
  execFileSync(talosctl, ["gen", "config", "test", "https://127.0.0.1:6443", "--output", generated], {
    stdio: "ignore",
  });
});
afterAll(() => rmSync(folder, { recursive: true }));

async function ask(settings, context = {}, target = version) {
  const subjects = [{ name: "w-1", target: { version: target } }];
  return (await standIn([])).ask(machineConfigsGate, { survey: true, subjects, ...context }, { talosctl, ...settings });
}

describe("machine configs", () => {
  it("passes a folder of generated configs, with the talosconfig among them", async () => {
    expect(await ask({ files: [generated] })).toEqual([]);
  });

  it("names each config that talosctl rejects, and passes on none of its output", async () => {
    const good = readFileSync(join(generated, "worker.yaml"), "utf8");
    const token = /token: (\S+)/.exec(good)[1];
    const [misspelt, diskless] = [join(folder, "misspelt.yaml"), join(folder, "diskless.yaml")];
    writeFileSync(misspelt, good.replace("token:", "tokn:"));
    // From 1.14, a new config names its disk in a document that is judged alike in every mode.
    const words = ["--talos-version=v1.12", "--output-types=worker", "--output=-"];
    const legacy = execFileSync(talosctl, ["gen", "config", "test", "https://127.0.0.1:6443", ...words], {
      stdio: "pipe",
    });
    writeFileSync(diskless, legacy.toString().replace(/^ +disk: .*$/m, ""));
    const findings = await ask({ files: [misspelt, generated, diskless] });
    expect(findings).toMatchObject(
      [misspelt, diskless].map((file) => ({ verdict: "block", found: expect.stringContaining(file) })),
    );
    expect(JSON.stringify(findings)).not.toContain(token);
    expect(await ask({ files: [diskless], mode: "cloud" })).toEqual([]);
  });

  it("validates the config that a node runs, when asked to", async () => {
    const good = readFileSync(join(generated, "worker.yaml"), "utf8");
    const configs = { "w-1": good, "w-2": good.replace("token:", "tokn:") };
    const { ask } = await standIn([], { cluster: { machine: (name) => ({ config: async () => configs[name] }) } });
    const subjects = Object.keys(configs).map((name) => ({ name, target: { version } }));
    expect(await ask(machineConfigsGate, { survey: true, subjects }, { talosctl, active: true })).toMatchObject([
      { verdict: "block", node: "w-2" },
    ]);
  });

  it("reads the settings that gates need from what talosctl generates", () => {
    const kubelet = { shutdownGracePeriod: "90s" };
    const etcd = { cluster: { etcd: { extraArgs: { "listen-metrics-urls": "http://127.0.0.1:2381" } } } };
    const patch = semver.gte(version, "1.14.0-0")
      ? { apiVersion: "v1alpha1", kind: "KubeletConfig", config: kubelet }
      : { machine: { kubelet: { extraConfig: kubelet } } };
    const patches = [etcd, patch].map((each) => `--patch=${JSON.stringify(each)}`);
    const config = execFileSync(talosctl, ["machineconfig", "patch", join(generated, "controlplane.yaml"), ...patches]);
    expect(machineSettings(config.toString())).toEqual({
      kubelet,
      etcdMetricsUrls: ["http://127.0.0.1:2381"],
      installer: expect.stringContaining("installer"),
      installerKernelArgs: [],
      kernelModules: [],
      mirrored: [],
      usesIpvs: false,
      isolatesWorkloads: semver.gte(version, "1.14.0-0"),
    });
  });

  it("does not take the word of another version's talosctl", async () => {
    expect(await ask({ files: [generated] }, {}, "v9.0.0")).toMatchObject([
      { verdict: "block", fix: expect.stringContaining("talosctl v9.0.0") },
    ]);
  });

  it("refuses a path with no config, and a program that is not talosctl", async () => {
    const [empty, missing] = [join(folder, "empty"), join(folder, "missing")];
    mkdirSync(empty);
    const faults = [{ files: [empty] }, { files: [missing] }, { talosctl: missing }, { talosctl: "true" }];
    for (const fault of faults) await expect(ask({ files: [generated], ...fault })).rejects.toThrow(InputError);
  });

  it("finds paths from the project's folder, wherever in it the program runs", () => {
    writeFileSync(join(folder, "Pulumi.yaml"), "");
    const cwd = vi.spyOn(process, "cwd").mockReturnValue(generated);
    onTestFinished(() => cwd.mockRestore());
    const { options } = machineConfigsGate;
    expect(options.parse({ files: ["configs"] })).toMatchObject({
      files: [join(folder, "configs")],
      talosctl: "talosctl",
    });
    expect(options.parse({ talosctl: "bin/talosctl" }).talosctl).toBe(join(folder, "bin/talosctl"));
  });

  it("runs only in the survey, when there are files, and not for a rollback", async () => {
    expect(await ask({})).toBeUndefined();
    expect(await ask({ files: [generated] }, { survey: false })).toBeUndefined();
    expect(await ask({ files: [generated] }, { operation: "rollback" })).toBeUndefined();
  });
});
