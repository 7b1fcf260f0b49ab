// Nodes whose disks are folders, and an API server whose kubelet really runs each pod's command.
import { cpSync, mkdirSync, mkdtempSync, readFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { onTestFinished } from "vitest";
import type { Kind } from "../../../../cluster/kube/kinds";
import type { Cluster } from "../../../../cluster/machines/cluster";
import type { MachineFacts } from "../../../../cluster/machines/machine";
import { settings } from "../../../../components/config/schema";
import type { Run } from "../../../../components/framework/step";
import { until } from "../../../../components/framework/waiting";
import { ClusterView } from "../../../../gates/framework/cluster-view";
import type { NodeUnderChange, GateContext } from "../../../../gates/framework/gate";
import { localFiles } from "../../../../gates/stores/common/local-files";
import { storesGate } from "../../../../gates/stores/gate";
import { runPodCommand } from "../../../lab/pod-command";

export const CONN = "node.session.conn_reopen_log_freq";
export const SESS = "node.session.sess_reopen_log_freq";
export const NOW = new Date("2026-09-01T12:00:00Z");

export type Tree = Record<string, string | Buffer | { link: string } | { folder: true }>;

export const recordPath = (volume: string) =>
  `/var/lib/iscsi/nodes/iqn.2019-10.io.longhorn:${volume}/127.0.0.1,3260,1/default`;

/** The added lines start at line 5. */
export const record = (...lines: string[]) =>
  [
    "# BEGIN RECORD 2.1.11",
    "node.name = iqn.2019-10.io.longhorn:a",
    "node.tpgt = 1",
    "node.startup = manual",
    ...lines,
    "node.conn[0].address = 127.0.0.1",
    "node.conn[0].port = 3260",
    "# END RECORD\n",
  ].join("\n");

export function plant(root: string, tree: Tree) {
  for (const [path, content] of Object.entries(tree)) {
    const file = join(root, path);
    mkdirSync(dirname(file), { recursive: true });
    if (typeof content === "string" || Buffer.isBuffer(content)) writeFileSync(file, content, { mode: 0o600 });
    else if ("link" in content) symlinkSync(content.link, file);
    else mkdirSync(file, { recursive: true });
  }
}

export function folderWith(tree: Tree = {}) {
  const root = mkdtempSync(join(tmpdir(), "paceline-stores-"));
  onTestFinished(() => rmSync(root, { recursive: true, force: true }));
  plant(root, tree);
  return root;
}

/* eslint-disable @typescript-eslint/no-explicit-any -- manifests are as loose here as on the wire */
export type Json = any;

export interface Setup extends Partial<MachineFacts> {
  files?: Tree;
  target?: string;
  config?: Record<string, unknown>;
  kind?: "talos" | "flatcar";
  /** The pods then see only this program's applets. */
  busybox?: string;
}

/** One node, `w-1`. */
export function standIn({ files, target, config = {}, kind = "talos", busybox, ...given }: Setup = {}) {
  const disk = folderWith(files);
  const facts = { role: "worker", version: "v1.13.7", extensions: ["iscsi-tools"], bootedWithUki: true, ...given };
  const machine = {
    kind,
    describe: async () => facts,
    readFile: (path: string) => localFiles.readFile(join(disk, path)),
    listFiles: (path: string, options?: { recursive?: boolean }) => localFiles.listFiles(join(disk, path), options),
    config: async () => "machine: {token: abc}",
    etcd: { status: async () => ({ memberId: "00000000000000aa", raftAppliedIndex: 7 }) },
  };

  const objects: Record<string, Json[]> = { nodes: [{ metadata: { name: "w-1" } }] };
  const keyOf = ({ apiVersion, plural }: Kind) => (apiVersion.startsWith("longhorn") ? `longhorn ${plural}` : plural);
  const all = (kind: Kind) => (objects[keyOf(kind)] ??= []);
  const find = (kind: Kind, { name }: Json) => all(kind).find((object) => object.metadata.name === name);
  const isSelected = ({ labelSelector }: Kind, { metadata }: Json) =>
    (labelSelector?.split(",") ?? []).every((term) => metadata.labels?.[term.split("=")[0]!] === term.split("=")[1]);

  const created: Json[] = [];
  const logs: string[] = [];
  const controllers = {
    async runPod(pod: Json) {
      const { exitCode, log } = await runPodCommand(disk, busybox ? withBusybox(disk, busybox, pod) : pod);
      logs.push(log);
      pod.status = {
        phase: exitCode ? "Failed" : "Succeeded",
        containerStatuses: [{ state: { terminated: { exitCode } } }],
      };
    },
    onCreate: async (plural: string, object: Json) => (plural === "pods" ? controllers.runPod(object) : undefined),
    onChange() {},
  };
  const kube = {
    now: () => NOW,
    transport: { send: async () => logs.at(-1) ?? "" },
    list: async (kind: Kind) =>
      all(kind).flatMap((object) => (isSelected(kind, object) ? [kind.schema.parse(object)] : [])),
    get: async (kind: Kind, ref: Json) => find(kind, ref) && kind.schema.parse(find(kind, ref)),
    async create(kind: Kind, body: Json) {
      created.push(structuredClone(body));
      all(kind).push(body);
      await controllers.onCreate(kind.plural, body);
    },
    async patch(kind: Kind, ref: Json, body: Json) {
      Object.assign(find(kind, ref).spec, body.spec);
      controllers.onChange();
    },
    async delete(kind: Kind, ref: Json) {
      objects[keyOf(kind)] = all(kind).filter((object) => object.metadata.name !== ref.name);
      controllers.onChange();
    },
  };

  const cluster = { kube, machine: () => machine, members: [{ name: "w-1" }] } as unknown as Cluster;
  const policy = settings.parse(config);
  const subject: NodeUnderChange = { name: "w-1", role: "worker", target: target ? { version: target } : undefined };
  const gateContext = (changes: Partial<GateContext> = {}): GateContext => {
    return {
      operation: "upgrade",
      phase: "pre",
      survey: true,
      subjects: [subject],
      excused: [],
      policy,
      now: NOW,
      ...changes,
    };
  };
  const waitContext = { cluster, signal: new AbortController().signal, status() {} };
  const run = {
    ...waitContext,
    settings: policy,
    warn() {},
    confirmLock: async () => {},
    retry: (call) => call(),
    until: (...wait) =>
      until({ ...waitContext, cache: { list: kube.list, afresh: () => kube, once() {}, off() {} } as Json }, ...wait),
  } satisfies Partial<Run> as unknown as Run;

  async function findings(changes?: Partial<GateContext>) {
    const seen = await storesGate.read(new ClusterView(cluster), gateContext(changes), undefined);
    return seen ? storesGate.judge(seen, gateContext(changes), undefined) : [];
  }
  return {
    ...{ disk, facts, machine, objects, created, logs, controllers, policy, subject, gateContext, run, findings },
    view: () => new ClusterView(cluster),
    blockers: async (changes?: Partial<GateContext>) =>
      (await findings(changes)).filter(({ verdict }) => verdict === "block"),
    read: (path: string) => readFileSync(join(disk, path), "latin1"),
  };
}

const APPLETS = "sh cmp cp dd dirname head ln mkdir mv rm sha256sum sleep tail".split(" ");

function withBusybox(disk: string, busybox: string, original: Json) {
  rmSync(join(disk, "image"), { recursive: true, force: true });
  plant(disk, Object.fromEntries(APPLETS.map((applet) => [`image/${applet}`, { link: "busybox" }])));
  cpSync(busybox, join(disk, "image/busybox"), { dereference: true });
  const pod = structuredClone(original);
  pod.spec.volumes.push({ name: "image", hostPath: { path: "/image" } });
  pod.spec.containers[0].volumeMounts.push({ name: "image", mountPath: "/image" });
  pod.spec.containers[0].env = [{ name: "PATH", value: "/image" }];
  return pod;
}
