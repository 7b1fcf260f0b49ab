// A runner on a cluster that is only a map of objects, with an operation whose steps the test supplies.
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { onTestFinished, vi } from "vitest";
import { objectPath } from "../../../../cluster/kube/client";
import { ApiError } from "../../../../cluster/util/errors";
import { settings } from "../../../../components/config/schema";
import { readJournal } from "../../../../components/record/journal";
import { Runner } from "../../../../components/run/runner";

export const LEASE = "leases/paceline";

export function storeOf(objects = new Map()) {
  const keyOf = (kind, { name }) => `${kind.plural}/${name}`;
  const parsed = (kind, object) => object && kind.schema.parse(object);
  const kube = {
    now: () => new Date(),
    transport: {},
    close() {},
    get: async (kind, ref) => parsed(kind, objects.get(keyOf(kind, ref))),
    list: async (kind) =>
      [...objects].flatMap(([key, object]) => (key.startsWith(`${kind.plural}/`) ? parsed(kind, object) : [])),
    listWithVersion: async (kind) => ({ items: await kube.list(kind), resourceVersion: "" }),
    create: (kind, object) =>
      write(kind, object.metadata, () => {
        if (objects.has(keyOf(kind, object.metadata))) throw new ApiError(409, "already exists");
        objects.set(keyOf(kind, object.metadata), object);
      }),
    delete: (kind, ref) => write(kind, ref, () => objects.delete(keyOf(kind, ref))),
    patch: (kind, ref, patch) =>
      write(kind, ref, () => {
        const object = objects.get(keyOf(kind, ref));
        if (!object) throw new ApiError(404, "not found");
        for (const [field, value] of Object.entries(patch)) object[field] = { ...object[field], ...value };
        return parsed(kind, object);
      }),
  };
  async function write(kind, ref, change) {
    await kube.transport.beforeWrite?.(objectPath(kind, ref));
    return change();
  }
  objects.set("namespaces/kube-system", { metadata: { name: "kube-system", uid: "ours" } });
  return kube;
}

/** The operation has the steps First and Second, and both nodes are due. */
export function standIn({ operation = {}, config = {}, spec = {}, objects = new Map() } = {}) {
  const kube = storeOf(objects);
  // A step that fails writes a timeline into the project.
  const project = mkdtempSync(join(tmpdir(), "paceline-run-"));
  const cwd = vi.spyOn(process, "cwd").mockReturnValue(project);
  onTestFinished(() => (cwd.mockRestore(), rmSync(project, { recursive: true })));
  const performed: string[] = [];
  const actions = { First: vi.fn(), Second: vi.fn() };
  const steps = Object.entries(actions).map(([name, act]) => ({
    name,
    perform: async (run, attempt) => (performed.push(`${name} ${attempt.work.node}`), act(run, attempt)),
  }));
  const cancel = new AbortController();
  const engine = { signal: cancel.signal, confirmAlive: vi.fn(), status() {}, warn: vi.fn() };
  const machine = { describe: async () => ({ version: "v1.13.9" }), nextBoot: async () => undefined };
  const cluster = { kube, members: [], machine: () => machine, close() {} };
  const work = ["w-1", "w-2"].map((node) => ({ node, role: "worker", due: true, summary: "" }));
  const whole = {
    stack: "p/s",
    stackId: "1",
    cluster: "ours",
    digest: "d",
    work,
    deferred: [],
    unjournalled: [],
    workDone: ["", ""],
    ...spec,
  };
  const parsed = settings.parse({ operation: "reboot", ...config });
  const runner = new Runner(
    cluster,
    parsed,
    { gates: [], settings: {} },
    { steps: () => steps, ...operation },
    whole,
    engine,
  );
  onTestFinished(() => (runner.lock.close(), runner.cache.close()));

  async function rollNode(node: string) {
    const first = await runner.step(node, "First", []);
    return first.status === "succeeded" ? runner.step(node, "Second", []) : first;
  }
  return {
    runner,
    project,
    machine,
    objects,
    performed,
    actions,
    cancel,
    engine,
    rollNode,
    journal: () => readJournal(kube),
  };
}

export const leaseOf = (stack: string, stackId: string, secondsAgo: number) => ({
  metadata: { name: "paceline", annotations: { "paceline.dev/stack-id": stackId } },
  spec: {
    holderIdentity: `${stack}#1`,
    renewTime: new Date(Date.now() - secondsAgo * 1000).toISOString(),
    leaseDurationSeconds: 180,
  },
});
