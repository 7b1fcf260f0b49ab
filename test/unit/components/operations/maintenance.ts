// Plans and steps of the two maintenance operations, over a cluster that is plain data.
import { describeError, Unreachable } from "../../../../cluster/util/errors";
import { settings } from "../../../../components/config/schema";
import { beginAttempt } from "../../../../components/run/attempt";
import { ClusterView } from "../../../../gates/framework/cluster-view";
import { coreGates } from "../../stand-ins/policy";
import { lineOf, NOW } from "../../stand-ins/world";

export async function planOf(operation, world, config = {}, history = []) {
  const parsed = settings.parse({ operation: operation.name, ...config });
  const { work, findings } = await operation.plan({ view: world.view(), settings: parsed, history });
  return { work, due: work.filter(({ due }) => due), findings: findings.map(lineOf) };
}

export const leftUnfinished = (node, operation) => [
  {
    number: 7,
    operation,
    summary: [],
    nodes: [{ run: 7, node, operation, unfinished: true, changed: true, notes: {} }],
  },
];

/** One round of a wait, with its last check. */
export async function lookOnce(cluster, condition, { confirm = undefined } = {}) {
  return (
    (await condition(new ClusterView(cluster))) ?? (confirm === true ? condition : confirm)?.(new ClusterView(cluster))
  );
}

/** A run whose waits look once. `changes` gives the calls by which a node's etcd can be changed. */
export function runOver(world, work, { config = {}, history = [], changes = () => ({}), etcdReadOnly = false } = {}) {
  const reader = () => world.view().cluster;
  const machine = (name) => {
    const reading = reader().machine(name);
    const names = Object.keys(reading.etcd);
    const afresh = Object.fromEntries(names.map((call) => [call, () => reader().machine(name).etcd[call]()]));
    return { ...reading, etcd: { ...afresh, ...changes(name) } };
  };
  const get = async () => {
    if (world.isApiDown) throw new Unreachable("the Kubernetes API does not answer");
    return { metadata: { uid: "home" } };
  };
  const write = async () => ({});
  const kube = { ...reader().kube, get, create: write, patch: write, now: () => NOW };
  const cluster = { ...reader(), machine, kube };
  const parsed = settings.parse(config);
  const run = {
    ...{ cluster, settings: parsed, history, work, etcdReadOnly, signal: new AbortController().signal },
    gates: { gates: coreGates.filter(({ name }) => name === "etcd"), settings: parsed.gates },
    record: { number: 8, operation: parsed.operation, nodes: [], remaining: work.map(({ node }) => node) },
    status: () => undefined,
    confirmLock: async () => undefined,
    renewLock: async () => undefined,
    retry: (call) => call(),
    async until(_timeout, condition, options) {
      const awaited = await lookOnce(cluster, condition, options);
      if (awaited) throw new Error(`waiting for ${awaited}`);
    },
  };

  /** Gives why it stopped, if it did. */
  async function perform(operation) {
    try {
      for (const item of work) {
        const attempt = beginAttempt(run, item);
        for (const step of operation.steps(parsed, item)) {
          await step.perform(run, attempt);
          run.etcdReadOnly &&= await operation.isEtcdReadOnly(run);
        }
        run.record.remaining.shift();
      }
    } catch (error) {
      return describeError(error);
    }
  }
  return { run, perform };
}
