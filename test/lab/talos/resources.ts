import { status } from "@grpc/grpc-js";
import semver from "semver";
import { stringify } from "yaml";
import { etcdMinor } from "./etcd-version";
import { HARDWARE_KINDS } from "./hardware";
import { KUBERNETES_KINDS } from "./kubernetes-upgrade";
import type { TalosNode } from "./node";
import { type Call, type Cluster, encode, type Methods, StatusError } from "./wire";

export interface Resource {
  spec: unknown;
  /** For the resources that a Go client decodes rather than prints. */
  protoSpec?: Buffer;
  version?: number;
}

export interface Kind {
  namespace: string;
  type: string;
  aliases?: string[];
  /** The first release that has it. */
  since?: string;
  /** By ID. */
  list(node: TalosNode, cluster: Cluster): Record<string, Resource> | undefined;
}

const MACHINE_CONFIGS = "MachineConfigs.config.talos.dev";
const SENSITIVE_FROM_1_13 = ["KubeletSpecs.kubernetes.talos.dev", "APIServerConfigs.kubernetes.talos.dev"];
const one = (id: string, spec: unknown) => ({ [id]: { spec } });
const decodable = (type: string, spec: object): Resource => ({ spec, protoSpec: encode(type, spec) });

function extensions(node: TalosNode) {
  const { extensions, schematic } = node.bootloader.running;
  const versions = extensions.map((name) => ({ name, version: "v0.2.0", author: "Sidero Labs" }));
  if (schematic) versions.push({ name: "schematic", version: schematic, author: "Image Factory" });
  return Object.fromEntries(
    versions.map((metadata, index) => [index, decodable("ExtensionSpec", { image: `${index}.sqsh`, metadata })]),
  );
}

function machineConfig({ config, savedConfig }: TalosNode) {
  const resource = (spec: string) => ({ spec, protoSpec: encode("MachineConfigSpec", { yaml: Buffer.from(spec) }) });
  return { ...(savedConfig && { persistent: resource(savedConfig) }), v1alpha1: resource(config) };
}

/** talosctl decodes this one, to find the Node that it must drain. */
function nodename({ host }: TalosNode) {
  return { nodename: decodable("NodenameSpec", { nodename: host.name }) };
}

/** Only the core services count towards `ready`, so a node can be ready while an extension holds up its boot. */
function machineStatus({ stage, ready, host, awaitedServices }: TalosNode) {
  const isHeld = stage === "booting" && host.stalled?.includes("boot");
  const core = isHeld ? awaitedServices.filter((id) => !id.startsWith("ext-")) : [];
  const unmetConditions = core.map((id) => ({ name: "services", reason: `${id} not running` }));
  const status = { ready: isHeld ? core.length === 0 : ready, unmetConditions };
  return { machine: decodable("MachineStatusSpec", { stage, status }) };
}

function etcdSpec(node: TalosNode, { lab }: Cluster) {
  if (node.host.role !== "controlplane") return undefined;
  const quota = (node.spec.etcdQuota ?? lab?.scenario.etcd.quotaBytes)?.toString();
  const flag = semver.gte(node.version, "1.13.0-0") ? { values: [quota] } : quota;
  const image = `registry.k8s.io/etcd:v3.${etcdMinor(node.version)}.0`;
  return one("etcd", { name: node.host.name, image, extraArgs: quota ? { "quota-backend-bytes": flag } : {} });
}

function member({ host, version }: TalosNode): [string, Resource] {
  const spec = { nodeId: host.name, addresses: [host.address], hostname: host.name, machineType: host.role };
  return [host.name, { spec: { ...spec, operatingSystem: `Talos (${version})` } }];
}

const KINDS: Kind[] = [
  ...KUBERNETES_KINDS,
  ...HARDWARE_KINDS,
  { namespace: "config", type: MACHINE_CONFIGS, aliases: ["mc"], list: machineConfig },
  { namespace: "config", type: "MachineTypes.config.talos.dev", list: ({ host }) => one("machine-type", host.role) },
  { namespace: "k8s", type: "Nodenames.kubernetes.talos.dev", list: nodename },
  { namespace: "runtime", type: "ExtensionStatuses.runtime.talos.dev", aliases: ["extensions"], list: extensions },
  {
    namespace: "runtime",
    type: "MachineStatuses.runtime.talos.dev",
    aliases: ["machinestatus"],
    list: machineStatus,
  },
  {
    namespace: "runtime",
    type: "Versions.runtime.talos.dev",
    list: ({ version }) => ({ version: decodable("VersionSpec", { name: "Talos", version }) }),
  },
  {
    namespace: "runtime",
    type: "SecurityStates.talos.dev",
    list: ({ spec, bootloader }) =>
      one("securitystate", { secureBoot: spec.secureBoot, bootedWithUKI: bootloader.efi && true }),
  },
  {
    namespace: "runtime",
    type: "BootedEntries.talos.dev",
    aliases: ["bootedentry"],
    since: "1.11.0",
    list: ({ bootloader: { bootedEntry } }) => (bootedEntry ? one("bootedentry", { bootedEntry }) : undefined),
  },
  {
    namespace: "cluster",
    type: "Members.cluster.talos.dev",
    list: (node, { nodes }) =>
      node.spec.discovery ? Object.fromEntries(nodes.filter(({ host }) => host.joined).map(member)) : undefined,
  },
  {
    namespace: "etcd",
    type: "EtcdSpecs.etcd.talos.dev",
    list: etcdSpec,
  },
];

/** talosctl resolves the name that the user typed against these. */
function definition({ namespace, type, aliases = [] }: Kind): [string, Resource] {
  const plural = type.split(".")[0]!;
  const allAliases = [plural, plural.replace(/s$/, ""), ...aliases].map((alias) => alias.toLowerCase());
  const spec = { resourceType: type, displayType: plural.replace(/s$/, ""), defaultNamespace: namespace, allAliases };
  return [type.toLowerCase(), decodable("ResourceDefinition", spec)];
}

const DEFINITIONS: Kind = {
  namespace: "meta",
  type: "ResourceDefinitions.meta.cosi.dev",
  list: () => Object.fromEntries(KINDS.map(definition)),
};

/** Go indents a block of text even at the top level, and cannot read one that is not. */
function goYaml(spec: unknown): string {
  return typeof spec === "string" && spec.includes("\n") ? `|\n${spec.replace(/^(?=.)/gm, "    ")}` : stringify(spec);
}

type Query = { namespace: string; type: string; id: string };

function find({ node, ...cluster }: Call, { namespace, type }: Query) {
  const kinds = [DEFINITIONS, ...KINDS];
  const kind = kinds.find((kind) => kind.type === type);
  if (!kind || semver.lt(node.version, kind.since ?? "0.0.0"))
    throw new StatusError(status.PERMISSION_DENIED, `resource type "${type}" is not supported`);
  if (!kinds.some((kind) => kind.namespace === namespace))
    throw new StatusError(status.PERMISSION_DENIED, `namespace "${namespace}" is not supported`);
  if (kind.namespace !== namespace) return [];
  return Object.entries(kind.list(node, cluster) ?? {}).map(([id, { spec, protoSpec, version = 1 }]) => {
    // Before 1.12 the machine configuration was sent as it is, not as a YAML string.
    const isRaw = type === MACHINE_CONFIGS && semver.lt(node.version, "1.12.0");
    const annotations = type === MACHINE_CONFIGS && !isRaw ? { "talos.dev/yaml-spec": "1" } : {};
    const metadata = {
      namespace,
      type,
      id,
      version: String(version),
      phase: "running",
      created: {},
      updated: {},
      annotations,
    };
    return { metadata, spec: { protoSpec, yamlSpec: isRaw ? spec : goYaml(spec) } };
  });
}

export const resourceMethods: Methods = {
  "State.Get": {
    role: "os:reader",
    handle(call, query: Query) {
      const resource = find(call, query).find(({ metadata }) => metadata.id === query.id);
      if (resource) return { resource };
      throw new StatusError(
        status.NOT_FOUND,
        `resource ${query.type}(${query.namespace}/${query.id}@undefined) doesn't exist`,
      );
    },
  },

  "State.List": {
    role: "os:reader",
    handle(call, query: Query) {
      for (const resource of find(call, query)) call.send({ resource });
    },
  },

  "State.Watch": {
    role: "os:reader",
    async handle(call, query: Query) {
      let last: ReturnType<typeof find>[number] | undefined;
      function report() {
        const now = find(call, query).find(({ metadata }) => metadata.id === query.id);
        if (now?.metadata.version === last?.metadata.version) return;
        const eventType = !now ? "DESTROYED" : last ? "UPDATED" : "CREATED";
        call.send({ event: [{ eventType, resource: now ?? last }] });
        last = now;
      }
      // An empty reply says that the watch has begun.
      call.send({});
      report();
      await call.node.kubernetes.changes.follow(report, call.signal);
    },
  },
};

/** Whether only os:admin may make this request. */
export function isSensitive(request: object, version: string): boolean {
  const types = [MACHINE_CONFIGS, ...(semver.gte(version, "1.13.0-0") ? SENSITIVE_FROM_1_13 : [])];
  return "type" in request && types.includes(request.type as string);
}
