// A healthy cluster as plain data, for tests to spoil. Gates read it through the same schemas as a real one.
import { expect, test } from "vitest";
import { Unreachable } from "../../../cluster/util/errors";
import { ClusterView } from "../../../gates/framework/cluster-view";
import { askGates } from "../../../gates/framework/verdicts";
import { coreGates, policy } from "./policy";

export const NOW = new Date("2026-03-01T12:00:00Z");
export const ago = (seconds) => new Date(NOW.getTime() - seconds * 1000).toISOString();
export const SCHEMATIC = "a".repeat(64);
export const imageOf = (schematic, flavour = "") => `factory.talos.dev/metal-installer${flavour}/${schematic}:v1.13.9`;
export const TARGET = { version: "v1.13.9", image: imageOf(SCHEMATIC), schematic: SCHEMATIC };
export const condition = (type, isTrue, rest = {}) => ({ type, status: isTrue ? "True" : "False", ...rest });
const roleOf = (name) => (name.startsWith("cp") ? "controlplane" : "worker");

export class World {
  lists = { "v1/nodes": [], "v1/pods": [], "v1/persistentvolumes": [] };
  machines = {};
  members = [];
  etcd = { members: [], alarms: [] };
  inventory = { file: "talconfig.yaml" };
  kind = "talos";
  discovered = [];
  apiServer = "v1.34.3";
  /** The machines that were called. */
  asked = new Set();

  constructor(names) {
    for (const key of ["apps/v1/daemonsets", "policy/v1/poddisruptionbudgets", "storage.k8s.io/v1/volumeattachments"]) {
      this.lists[key] = [];
    }
    for (const name of names) this.join(name);
  }

  join(name) {
    const role = roleOf(name);
    const labels = role === "controlplane" ? { "node-role.kubernetes.io/control-plane": "" } : {};
    this.add("v1/nodes", {
      metadata: { name, labels: { ...labels, "kubernetes.io/hostname": name }, annotations: {} },
      spec: {},
      status: {
        conditions: [condition("Ready", true)],
        nodeInfo: { bootID: `boot-${name}`, kubeletVersion: "v1.34.3" },
      },
    });
    this.members.push({ name, role, listed: { name, role }, registered: true, address: `${name}.invalid` });
    this.discovered.push({ hostname: name, role });
    const image = { version: "v1.13.7", schematic: SCHEMATIC, extensions: ["iscsi-tools"], secureBoot: false };
    const sizes = { dbSize: 100, dbSizeInUse: 50, raftIndex: 9000, raftAppliedIndex: 9000 };
    this.machines[name] = {
      facts: { nodeName: name, role, bootId: `boot-${name}`, ...image },
      services: [{ id: "kubelet", state: "Running", healthy: true }],
      status: { memberId: `id-${name}`, leaderId: "id-cp-1", ...sizes, learner: false, errors: [] },
      quota: 1000,
      boot: { stage: "running", unmet: [] },
      launch: { flags: [] },
    };
    if (role === "controlplane") this.etcd.members.push({ id: `id-${name}`, name, learner: false });
  }

  add(key, item) {
    (this.lists[key] ??= []).push(item);
    return item;
  }
  find(key, name) {
    return this.lists[key].find(({ metadata }) => metadata.name === name);
  }
  remove(key, name) {
    this.lists[key] = this.lists[key].filter(({ metadata }) => metadata.name !== name);
  }
  node(name) {
    return this.find("v1/nodes", name);
  }
  member(name) {
    return this.members.find((member) => member.name === name);
  }
  cordon(name, { ours = false } = {}) {
    this.node(name).spec.unschedulable = true;
    if (ours) this.node(name).metadata.annotations["paceline.dev/cordoned"] = "home";
  }
  notReady(name) {
    this.node(name).status.conditions = [condition("Ready", false)];
  }
  silence(name, error = new Unreachable("no answer")) {
    this.machines[name].error = error;
  }
  switchOff(name) {
    this.notReady(name);
    this.silence(name);
  }
  leaveEtcd(name) {
    this.etcd.members = this.etcd.members.filter((member) => member.name !== name);
  }

  pod(name, nodeName, { labels = {}, ready = true, phase = "Running", owner = "ReplicaSet", ...spec } = {}) {
    const ownerReferences = owner ? [{ apiVersion: "apps/v1", kind: owner, name, uid: name, controller: true }] : [];
    return this.add("v1/pods", {
      metadata: { name, namespace: "app", labels, annotations: {}, ownerReferences },
      spec: { nodeName, ...spec },
      status: { phase, conditions: [condition("Ready", ready)] },
    });
  }

  /** Over the pods that are there already, with the status that the disruption controller would give it. */
  budget(name, matchLabels, spec) {
    const covered = this.lists["v1/pods"].filter(({ metadata }) =>
      Object.entries(matchLabels).every(([key, value]) => metadata.labels[key] === value),
    );
    const expectedPods = covered.length;
    const scaled = (n) => (typeof n === "string" ? Math.ceil((parseInt(n) * expectedPods) / 100) : n);
    const desiredHealthy = scaled(spec.minAvailable) ?? Math.max(0, expectedPods - scaled(spec.maxUnavailable));
    const currentHealthy = covered.filter(({ status }) => status.conditions[0].status === "True").length;
    return this.add("policy/v1/poddisruptionbudgets", {
      metadata: { name, namespace: "app", generation: 1 },
      spec: { selector: { matchLabels }, ...spec },
      status: { observedGeneration: 1, expectedPods, desiredHealthy, currentHealthy },
    });
  }

  view() {
    const answer = (value) => (value instanceof Error ? Promise.reject(value) : Promise.resolve(value));
    const machine = (name) => {
      const { error, facts, services, status, quota, boot, launch, config, saved, kubelet } = this.machines[name];
      const call = (value) => () => (this.asked.add(name), answer(error ?? value));
      const { members, alarms } = this.etcd;
      const etcd = { status: call(status), quota: call(quota), members: call(members), alarms: call(alarms) };
      const reads = { describe: call(facts), bootId: call(facts.bootId), services: call(services) };
      const configs = { config: call(config), savedConfig: call(saved), kubeletLaunch: call(kubelet) };
      return { ...reads, ...configs, bootStatus: call(boot), etcd: { ...etcd, launch: call(launch) } };
    };
    const kube = {
      now: () => NOW,
      read: async () => ({ gitVersion: this.apiServer }),
      // Every permission is granted, and there are no metrics.
      transport: { send: async (path) => (path === "/metrics" ? "" : '{"status":{"allowed":true}}') },
      list: async ({ apiVersion, plural, schema }) =>
        (await answer(this.lists[`${apiVersion}/${plural}`]))?.map((item) => schema.parse(item)),
    };
    const machines = { kind: this.kind, discover: () => answer(this.discovered) };
    return new ClusterView({ kube, machines, machine, members: this.members, inventory: this.inventory });
  }

  /** `of` names the subjects. Without it, the turn is a survey of every node. */
  async ask(gates, { of, target = TARGET, subject, options = {}, config = {}, ...rest } = {}) {
    const names = of === undefined ? this.members.map(({ name }) => name) : [of].flat();
    const context = {
      operation: "upgrade",
      phase: "pre",
      survey: typeof of !== "string",
      subjects: names.map((name) => ({ name, role: roleOf(name), target, ...subject })),
      excused: [],
      policy: policy.parse(config),
      now: NOW,
      ...rest,
    };
    const settings = Object.fromEntries(gates.map((gate) => [gate.name, gate.options?.parse(options) ?? {}]));
    return (await askGates({ gates, settings }, this.view(), context)).flatMap(({ findings }) => findings);
  }
}

export const SIX_NODES = ["cp-1", "cp-2", "cp-3", "w-1", "w-2", "w-3"];

export const lineOf = ({ verdict, node = "-", found, fix }) => `${verdict} ${node}: ${found}${fix ? ` | ${fix}` : ""}`;

/**
 * One test for each row: its name, what it does to the cluster, the turn, then a pattern for every finding that is
 * due, in order, as `verdict node: found | fix`.
 */
export function table(gateName, rows, build = (names) => new World(names)) {
  const gates = coreGates.filter(({ name }) => gateName === "all" || name === gateName);
  test.each(rows)("%s", async (_name, spoil, { nodes = SIX_NODES, ...context }, ...expected) => {
    const world = build(nodes);
    spoil(world);
    const findings = await world.ask(gates, context);
    expect(findings.map(lineOf)).toEqual(expected.map((pattern) => expect.stringMatching(pattern)));
  });
}

export const asIs = () => undefined;
