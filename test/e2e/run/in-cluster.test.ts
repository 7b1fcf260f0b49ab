// The real scheduler places the shipped CronJob's pods. No image runs in the lab, so the test is each pod's process.
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, it } from "vitest";
import { parse, parseAllDocuments, stringify } from "yaml";
import { lastRun, rolls, UP } from "../../drive";
import { type Lab, withLab } from "../../lab";
import { budget, deployment, nodes, preferring } from "../../lab/manifests";

const [, CRON_JOB] = parseAllDocuments(readFileSync("stacks/cronjob.yaml", "utf8")).map((each) => each.toJS());
const NAMES = ["cp-1", "w-1", "w-2"];
const config = {
  operation: "converge",
  footprint: true,
  namespace: "paceline",
  outages: { controlPlane: true },
  timeouts: { settle: "0s", drain: "30s", boot: "60s", recover: "60s" },
};

async function kubectl(lab: Lab, command: string, input?: object): Promise<string> {
  const args = ["-n", "paceline", ...command.split(" ")];
  const { exitCode, output, stdout } = await lab.run("kubectl", args, { input: input && JSON.stringify(input) });
  expect(exitCode, output).toBe(0);
  return stdout.trim();
}

/** With the pod's own environment, and a token that is bound to it. */
async function attempt(lab: Lab, name: string, args: string[], podSpec: object = {}) {
  const { spec } = structuredClone(CRON_JOB.spec.jobTemplate);
  spec.template.metadata = { annotations: { "lab/behaviour": "run" } };
  Object.assign(spec.template.spec, podSpec);
  await kubectl(lab, "create -f -", { apiVersion: "batch/v1", kind: "Job", metadata: { name }, spec });
  const findPod = () => lab.context.pods.all().find(({ metadata }) => metadata.labels?.["job-name"] === name);
  await expect.poll(() => findPod()?.status?.phase, { timeout: 30_000 }).toBe("Running");
  const pod = findPod();
  const podName = pod.metadata.name;

  const token = await kubectl(lab, `create token paceline --bound-object-kind Pod --bound-object-name ${podName}`);
  const kubeconfig = parse(readFileSync(lab.env.KUBECONFIG, "utf8"));
  kubeconfig.users[0].user = { token };
  const KUBECONFIG = join(lab.projectDir, "pod.kubeconfig");
  writeFileSync(KUBECONFIG, stringify(kubeconfig));
  const fields = pod.spec.containers[0].env.flatMap(({ name, valueFrom }) =>
    valueFrom ? [[name, valueFrom.fieldRef.fieldPath.split(".").reduce((object, key) => object[key], pod)]] : [],
  );
  const KUBERNETES_SERVICE_HOST = new URL(lab.api.url).hostname;
  const env = { ...Object.fromEntries(fields), KUBECONFIG, KUBERNETES_SERVICE_HOST };

  const result = await lab.run("pulumi", [...args, "--suppress-outputs"], { env });
  expect(lab.context.containers.isRunning(pod), "the runner outlives its run").toBe(true);
  await lab.kube("PATCH", `/api/v1/namespaces/paceline/pods/${podName}/status`, { status: { phase: "Succeeded" } });
  return { ...result, node: pod.spec.nodeName };
}

it("a CronJob's pods upgrade every node, their own included", async () => {
  const scenario = {
    nodes: nodes("v1.13.7", ...NAMES),
    longhorn: { volumes: [{ name: "db", replicas: ["w-1", "w-2"], attachedTo: "w-1" }] },
    manifests: [deployment("web", 2), budget("web", { maxUnavailable: 1 })],
    config: { ...config, version: "v1.13.7" },
  };
  await withLab(scenario, async (lab) => {
    await rolls(lab);
    await kubectl(lab, "create secret generic paceline");
    await kubectl(lab, "create --dry-run=server --validate=strict -f -", CRON_JOB);
    lab.setConfig({ ...config, version: "v1.13.9" });

    const refused = await attempt(lab, "pinned", ["preview"], { nodeName: "w-1" });
    expect(refused.exitCode).not.toBe(0);
    expect(refused.output).toContain("Take nodeName out");
    expect(refused.output).toContain("state would be kept inside the cluster, on the container's own disk");
    expect(refused.output).toContain("snapshots and config copies would be kept inside the cluster");

    // The lab's folder, with the state and the snapshots, stands for the share.
    const [container] = structuredClone(CRON_JOB.spec.jobTemplate.spec.template.spec.containers);
    container.volumeMounts.find(({ name }) => name === "snapshots").mountPath = lab.context.directory;
    // The scheduler breaks a tie at random. These pods want w-1 and then w-2, so only a cordon keeps one off w-1.
    const podSpec = { containers: [container], ...preferring("w-1", "w-2") };
    const attempts = [
      { node: "w-1", status: "paused", worksOn: ["cp-1", "w-1"] },
      { node: "w-2", status: "paused", worksOn: ["w-1", "w-2"] },
      { node: "w-1", status: "succeeded", worksOn: ["w-2"] },
    ];
    for (const [index, expected] of attempts.entries()) {
      const { exitCode, output, node } = await attempt(lab, `try-${index}`, UP, podSpec);
      const { status, nodes: records } = lastRun(lab);
      expect({ node, status, worksOn: records.map((record) => record.node) }, output).toEqual(expected);
      expect(exitCode === 0, output).toBe(status === "succeeded");
      if (status === "paused") expect(lab.report().nodes[node]).toMatchObject({ cordoned: true, reboots: 0 });
    }

    const upgraded = { version: "v1.13.9", installs: 1, reboots: 1, cordoned: false };
    expect(lab.report()).toMatchObject({ violations: [], nodes: Object.fromEntries(NAMES.map((n) => [n, upgraded])) });
  });
});

it("a Flatcar node is handed over before it is rebuilt", async () => {
  const scenario = {
    os: "flatcar",
    nodes: nodes("v4459.2.1", "cp-1", "w-1"),
    files: {
      "hosts.ini": "[control_plane]\ncp-1 ansible_host={{address:cp-1}}\n[workers]\nw-1 ansible_host={{address:w-1}}\n",
    },
    config: {
      operation: "rebuild",
      request: "repartition",
      inventory: { ansible: "hosts.ini" },
      nodes: ["w-1"],
      confirm: ["w-1"],
      commands: { reinstall: "lab-node wipe w-1", provision: "lab-node join w-1" },
      gates: { backups: { off: "the lab has nothing to lose" } },
      timeouts: config.timeouts,
    },
  };
  await withLab(scenario, async (lab) => {
    const first = await lab.run("pulumi", UP, { env: { NODE_NAME: "w-1" } });
    expect(first.output).toContain("The next attempt takes over");
    expect(lab.report().nodes["w-1"]).toMatchObject({ cordoned: true, reboots: 0 });
    const second = await lab.run("pulumi", UP, { env: { NODE_NAME: "cp-1" } });
    expect(second.exitCode, second.output).toBe(0);
    expect(lab.report()).toMatchObject({ violations: [], nodes: { "w-1": { cordoned: false } } });
  });
});
