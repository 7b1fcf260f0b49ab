// Plans and single steps of add, replace and rebuild, against the gate tests' cluster of plain data.
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { execa } from "execa";
import { onTestFinished, vi } from "vitest";
import { ApiError, Unreachable } from "../../../../cluster/util/errors";
import { settings } from "../../../../components/config/schema";
import { GaveUp } from "../../../../components/framework/waiting";
import { operations } from "../../../../components/operations";
import { beginAttempt } from "../../../../components/run/attempt";
import { ClusterView } from "../../../../gates/framework/cluster-view";
import { LonghornWorld } from "../../gates/longhorn/world";
import { coreGates } from "../../stand-ins/policy";
import { NOW, SIX_NODES } from "../../stand-ins/world";
import { lookOnce } from "./maintenance";

const LOOKS = 4;

export class Stage extends LonghornWorld {
  /** Every change but the journal's, in order. */
  changes: string[] = [];
  warnings: string[] = [];
  history = [];
  onChange?: (change: string) => unknown;
  readonly folder = mkdtempSync(join(tmpdir(), "paceline-membership-"));

  constructor(names = SIX_NODES) {
    super(names);
    for (const plural of ["deployments", "statefulsets"]) this.lists[`apps/v1/${plural}`] = [];
    const cwd = vi.spyOn(process, "cwd").mockReturnValue(this.folder);
    onTestFinished(() => {
      cwd.mockRestore();
      rmSync(this.folder, { recursive: true });
    });
  }

  unregister(name) {
    this.remove("v1/nodes", name);
    this.member(name).registered = false;
  }

  /** Puts an earlier run's attempt in the journal. */
  remember(node, record) {
    const run = this.history.length + 1;
    const role = this.member(node)?.role ?? "worker";
    const defaults = { status: "failed", unfinished: true, changed: true, migrations: [], notes: {} };
    this.history.push({ number: run, summary: [], nodes: [{ run, node, role, ...defaults, ...record }] });
  }

  plan(config) {
    const parsed = settings.parse(config);
    return operations[parsed.operation].plan({
      view: new ClusterView(this.cluster()),
      settings: parsed,
      history: this.history,
    });
  }

  /** Plans, and gives a way to take the first due node's steps by name. */
  async begin(config) {
    const parsed = settings.parse(config);
    const work = (await this.plan(config)).work.filter(({ due }) => due);
    const cluster = this.cluster();
    const { operation, request } = parsed;
    const run = {
      cluster,
      work,
      settings: parsed,
      gates: { gates: coreGates, settings: parsed.gates },
      record: { number: this.history.length + 1, cluster: "home", stack: "home", operation, request, nodes: [] },
      history: this.history,
      signal: new AbortController().signal,
      status: () => undefined,
      warn: (text) => this.warnings.push(text),
      confirmLock: async () => undefined,
      renewLock: async () => undefined,
      retry: (call) => call(),
      async until(timeout, condition, options) {
        let awaited;
        for (let looks = 0; looks < LOOKS; looks++)
          if (!(awaited = await lookOnce(cluster, condition, options))) return;
        throw new GaveUp(timeout, awaited);
      },
    };
    const attempt = beginAttempt(run, work[0]);
    const env = { PACELINE_CLUSTER: "home", PACELINE_NODE: work[0].node, PACELINE_RUN: String(run.record.number) };
    const take = async (...names) => {
      for (const name of names) {
        const step = operations[operation].steps(parsed, work[0]).find((each) => each.name === name);
        if (step.perform) await step.perform(run, attempt);
        else await execa("/bin/sh", ["-c", step.command], { cwd: this.folder, env });
      }
    };
    return { run, attempt, env, take, cleanUp: () => operations[operation].cleanUp(run, attempt) };
  }

  private note(change) {
    this.changes.push(change);
    this.onChange?.(change);
  }

  private cluster() {
    const reader = this.view().cluster;
    const keyOf = ({ apiVersion, plural }) => `${apiVersion}/${plural}`;
    const kube = {
      ...reader.kube,
      now: () => NOW,
      get: async (kind, { name }) => (await reader.kube.list(kind)).find(({ metadata }) => metadata.name === name),
      create: async () => undefined,
      patch: async (kind, { name }, { spec }) => {
        if (kind.plural !== "configmaps") Object.assign(this.find(keyOf(kind), name).spec, spec);
      },
      delete: async (kind, { name }) => {
        if (!this.find(keyOf(kind), name)) return;
        if (keyOf(kind) === "longhorn.io/v1beta2/nodes") this.admitDeletion(name);
        this.remove(keyOf(kind), name);
        this.note(`delete ${keyOf(kind).replace(/v1\w*\//, "")} ${name}`);
      },
    };
    const machine = (name) => {
      if (!this.machines[name]) this.machines[name] = { facts: {}, error: new Unreachable("no answer") };
      const found = reader.machine(name);
      const removeMember = async (id) => {
        this.etcd.members = this.etcd.members.filter((member) => member.id !== id);
        this.note(`${name} removes ${id}`);
      };
      const etcd = { ...found.etcd, removeMember, forfeitLeadership: async () => undefined };
      return { ...found, etcd, readFile: async () => undefined, listFiles: async () => undefined };
    };
    return { ...reader, kube, machine, refresh: async () => undefined };
  }

  /** Longhorn's webhook. */
  private admitDeletion(name) {
    const hasReplicas = this.lists["longhorn.io/v1beta2/replicas"].some(({ spec }) => spec.nodeID === name);
    if (this.node(name) || hasReplicas || this.of("nodes", name).spec.allowScheduling) {
      throw new ApiError(422, `could not delete node ${name}`);
    }
  }
}
