// Finds OpenBao's servers, and asks each one about its seal.
import { z } from "zod";
import { describeError } from "../../cluster/errors";
import { readUserFile } from "../../cluster/files";
import { controllerOf, type ItemOf, kind, nameOf, stringMap } from "../../cluster/kube/kinds";
import { OpenBaoPod, readInitShares, type SealStatus } from "../../cluster/openbao";
import type { Look } from "../look";
import type { Policy } from "../policy";

type Settings = Policy["openbao"];

const container = z.object({ ports: z.array(z.object({ name: z.string().optional() })).default([]) });
const serverPods = {
  ...kind("v1", "pods", {
    spec: z.object({ nodeName: z.string().optional(), containers: z.array(container).default([]) }),
    status: z.object({ phase: z.string().default("Pending") }).prefault({}),
  }),
  labelSelector: "component=server",
};
type ServerPod = ItemOf<typeof serverPods>;

const statefulSets = kind("apps/v1", "statefulsets", {
  spec: z.object({
    replicas: z.number().default(1),
    ordinals: z.object({ start: z.number().default(0) }).prefault({}),
    template: z.object({ metadata: z.object({ labels: stringMap }).prefault({}) }),
  }),
});

export const LEADERLESS = "is unsealed, but knows no leader";

export interface Replica {
  /** As `namespace/name`. */
  name: string;
  namespace: string;
  /** Replicas of one OpenBao cluster share this. */
  group: string;
  node?: string;
  /** What it answered, or a phrase such as `is Pending` for why that is of no use. */
  seal: SealStatus | string;
  /** Present where `seal` is its answer. `uid` changes when the pod is replaced. */
  server?: { api: OpenBaoPod; uid: string };
}

/** Goes by what each server says: a readiness probe may be set to pass while it is sealed, and labels lag. */
export function readReplicas(look: Look, settings: Settings): Promise<Replica[]> {
  return look.once(serverPods.labelSelector, async () => {
    const isServer = (labels: Record<string, string>): boolean =>
      labels["app.kubernetes.io/name"] === settings.appName && labels.component === "server";
    const [pods, sets] = await Promise.all([look.list(serverPods), look.list(statefulSets)]);
    const found = pods.filter(({ metadata }) => isServer(metadata.labels));
    const names = new Set(found.map(nameOf));
    // Between an eviction and its replacement there is no pod to find.
    const missing = sets
      .filter(({ spec }) => isServer(spec.template.metadata.labels))
      .flatMap((set) =>
        Array.from({ length: set.spec.replicas }, (_, index) => ({
          name: `${nameOf(set)}-${set.spec.ordinals.start + index}`,
          namespace: set.metadata.namespace ?? "",
          group: nameOf(set),
          seal: "does not exist",
        })),
      )
      .filter(({ name }) => !names.has(name));
    return [...(await Promise.all(found.map((pod) => ask(look, pod, settings)))), ...missing];
  });
}

async function ask(look: Look, pod: ServerPod, settings: Settings): Promise<Replica> {
  const { namespace = "", uid, deletionTimestamp } = pod.metadata;
  const group = `${namespace}/${controllerOf(pod)?.name ?? ""}`;
  const replica = { name: nameOf(pod), namespace, group, node: pod.spec.nodeName };
  if (deletionTimestamp) return { ...replica, seal: "is terminating" };
  if (pod.status.phase !== "Running") return { ...replica, seal: `is ${pod.status.phase}` };

  const { enabled, caFile, serverName } = settings.tls;
  const namesHttps = pod.spec.containers.some(({ ports }) => ports.some(({ name }) => name === "https"));
  // With no CA, the API server vouches for the pod at the end of the port-forward, as it does for plain HTTP.
  const tls = { rejectUnauthorized: Boolean(caFile), ca: caFile && readUserFile(caFile), servername: serverName };
  const usesTls = enabled ?? (namesHttps || Boolean(caFile));
  const api = new OpenBaoPod(look.cluster.kube, pod.metadata, settings.port, usesTls ? tls : undefined);
  try {
    const seal = await api.status();
    // A server reports itself unsealed when Raft has no quorum, and when it has been cut off from the others.
    if (!seal.sealed && (await api.lacksLeader())) return { ...replica, seal: LEADERLESS };
    return { ...replica, seal, server: { api, uid } };
  } catch (error) {
    return { ...replica, seal: `could not be asked through a port-forward: ${describeError(error)}` };
  }
}

export function sharesOf({ shares, initFile }: Settings): string[] {
  return [...new Set([...shares, ...(initFile ? readInitShares(initFile) : [])])];
}

export function isSealed(replica: Replica): replica is Replica & { seal: SealStatus } {
  return typeof replica.seal === "object" && replica.seal.sealed && replica.seal.initialized;
}

/** Why Paceline will not unseal this replica itself, as advice. Undefined when it will. */
export function unsealObstacle(
  { seal, namespace }: Replica & { seal: SealStatus },
  shares: number,
  settings: Settings,
): string | undefined {
  if (seal.migration) return "It is migrating its seal: finish that by hand.";
  if (seal.type !== "shamir") return "It should unseal itself: see its log for why it has not.";
  if (shares < seal.t) return `Or give ${seal.t} shares in openbao.shares or openbao.initFile; there are ${shares}.`;
  // Anyone who may create a pod may give it these labels.
  if (namespace !== settings.namespace) return `Or set openbao.namespace to ${namespace}, if the shares are for it.`;
  return undefined;
}
