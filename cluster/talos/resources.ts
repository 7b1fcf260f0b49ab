import { status } from "@grpc/grpc-js";
import { z } from "zod";
import { Unreachable } from "../util/errors";
import { parseYaml } from "../util/files";
import { safeParse } from "../util/parsing";
import { listOf } from "../util/schemas";
import { api, type ResourceReply } from "./api";
import { TalosError } from "./failures";
import type { NodeApi } from "./router";

export interface Kind<Spec> {
  namespace: string;
  type: string;
  id?: string;
  spec: z.ZodType<Spec>;
}

const kind = <Spec>(namespace: string, type: string, id: string | undefined, spec: z.ZodType<Spec>): Kind<Spec> => ({
  namespace,
  type,
  id,
  spec,
});

// `init` is the old name for the control-plane node that bootstrapped etcd.
const role = z.enum(["init", "controlplane", "worker"]).transform((type) => (type === "init" ? "controlplane" : type));
// A flag held one value until 1.13 made it a list, in which the last one counts.
const flag = z.union([z.string(), z.object({ values: listOf(z.string()) }).transform(({ values }) => values.at(-1))]);

export const resources = {
  nodeName: kind("k8s", "Nodenames.kubernetes.talos.dev", "nodename", z.object({ nodename: z.string() })),
  role: kind("config", "MachineTypes.config.talos.dev", "machine-type", role),
  security: kind(
    "runtime",
    "SecurityStates.talos.dev",
    "securitystate",
    z.object({ secureBoot: z.boolean().default(false), bootedWithUKI: z.boolean().default(false) }),
  ),
  bootedEntry: kind(
    "runtime",
    "BootedEntries.talos.dev",
    "bootedentry",
    z.object({ bootedEntry: z.string().optional() }),
  ),
  extensions: kind(
    "runtime",
    "ExtensionStatuses.runtime.talos.dev",
    undefined,
    z.object({ metadata: z.object({ name: z.string(), version: z.coerce.string() }) }),
  ),
  status: kind(
    "runtime",
    "MachineStatuses.runtime.talos.dev",
    "machine",
    z.object({
      stage: z.string(),
      status: z.object({ ready: z.boolean(), unmetConditions: listOf(z.object({ name: z.string() })) }),
    }),
  ),
  members: kind(
    "cluster",
    "Members.cluster.talos.dev",
    undefined,
    z.object({ hostname: z.string(), machineType: role, addresses: listOf(z.string()) }),
  ),
  kubelet: kind(
    "k8s",
    "KubeletSpecs.kubernetes.talos.dev",
    "kubelet",
    z.object({
      args: listOf(z.string()),
      config: z.object({ featureGates: z.record(z.string(), z.unknown()).nullish() }).nullish(),
    }),
  ),
  etcd: kind(
    "etcd",
    "EtcdSpecs.etcd.talos.dev",
    "etcd",
    z.object({ image: z.string().optional(), extraArgs: z.record(z.string(), flag).nullish() }),
  ),
};

const text = z.coerce.string().default("");
export const disks = kind(
  "runtime",
  "Disks.block.talos.dev",
  undefined,
  z.object({
    size: z.number().default(0),
    readonly: z.boolean().default(false),
    model: text,
    transport: text,
    serial: text,
    wwid: text,
  }),
);
export const volumes = kind(
  "runtime",
  "VolumeStatuses.block.talos.dev",
  undefined,
  z.object({ phase: z.string(), location: text, errorMessage: text }),
);
export const links = kind(
  "network",
  "LinkStatuses.net.talos.dev",
  undefined,
  z.object({ operationalState: z.string(), mtu: z.number(), kind: text, masterIndex: z.number().default(0) }),
);

const MACHINE_CONFIG = { namespace: "config", type: "MachineConfigs.config.talos.dev" };

/** Undefined where the node answers that there is no such thing. */
export async function unlessMissing<Value>(reading: Promise<Value>): Promise<Value | undefined> {
  try {
    return await reading;
  } catch (error) {
    if (error instanceof TalosError && error.code === status.NOT_FOUND) return undefined;
    throw error;
  }
}

/** Nodes mostly give the same texts, and parsing one takes longer than asking for it. */
const parsed = new Map<string, unknown>();
const TEXTS_KEPT = 100;

function specOf<Spec>({ type, spec }: Kind<Spec>, { resource }: ResourceReply): Spec {
  const text = resource.spec.yamlSpec;
  if (parsed.size > TEXTS_KEPT) parsed.clear();
  if (!parsed.has(text)) parsed.set(text, parseYaml(text, type));
  const result = safeParse(spec, parsed.get(text));
  if (result.success) return result.data;
  throw new TalosError(`Paceline cannot read this node's ${type}: ${z.prettifyError(result.error)}`);
}

export async function findResource<Spec>(node: NodeApi, kind: Kind<Spec>): Promise<Spec | undefined> {
  const reply = await unlessMissing(node.read(api.getResource, kind));
  return reply && specOf(kind, reply);
}

/** For what every running node has. The API answers early in a boot, before its controllers have made them all. */
export async function getResource<Spec>(node: NodeApi, kind: Kind<Spec>): Promise<Spec> {
  const spec = await findResource(node, kind);
  if (spec === undefined) throw new Unreachable(`The node is still starting: it has no ${kind.type} yet.`);
  return spec;
}

export async function listResources<Spec>(node: NodeApi, kind: Kind<Spec>): Promise<Spec[]> {
  return (await node.readAll(api.listResources, kind)).map((reply) => specOf(kind, reply));
}

export async function listById<Spec>(node: NodeApi, kind: Kind<Spec>): Promise<[id: string, spec: Spec][]> {
  const replies = await node.readAll(api.listNamedResources, kind);
  return replies.map((reply) => [reply.resource.metadata.id, specOf(kind, reply)]);
}

/** `v1alpha1` is the active one. `persistent` exists only once a config has been applied or staged in this boot. */
export function readMachineConfig(
  node: NodeApi,
  id: "v1alpha1" | "persistent" = "v1alpha1",
): Promise<string | undefined> {
  return unlessMissing(node.read(api.getConfig, { ...MACHINE_CONFIG, id }));
}
