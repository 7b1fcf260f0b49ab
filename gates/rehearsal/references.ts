// What a pod refers to and cannot start without. Admission checks its account and its classes, and none of these.
import type { KubeReader } from "../../cluster/kube/client";
import type { ItemOf, pvcs } from "../../cluster/kube/kinds";
import { configMapKeys, hasSecret } from "../../cluster/kube/lookups";
import type { PodSpec } from "../../cluster/kube/pod-specs";

/** Admission adds it, and a controller keeps it in every namespace. */
const CLUSTER_CA = "kube-root-ca.crt";

export interface Reference {
  kind: "ConfigMap" | "Secret";
  name: string;
  keys: string[];
}

type Source = { name: string; optional?: boolean; key?: string; items?: { key: string }[] } | undefined;

/** The kubelet sets up only the volumes that some container uses. */
export function referencesOf({ containers, initContainers = [], volumes }: PodSpec): Reference[] {
  const all = [...initContainers, ...containers];
  const mounts = all.flatMap(({ volumeMounts = [], volumeDevices = [] }) => [...volumeMounts, ...volumeDevices]);
  const used = volumes.filter(({ name }) => mounts.some((mount) => mount.name === name));
  const projected = used.flatMap((volume) => volume.projected?.sources ?? []);
  const env = all.flatMap((container) => container.env ?? []).map(({ valueFrom }) => valueFrom);
  const envFrom = all.flatMap((container) => container.envFrom ?? []);
  const required = (kind: Reference["kind"], sources: Source[]): Reference[] =>
    sources.flatMap((source) => {
      if (!source?.name || source.optional || source.name === CLUSTER_CA) return [];
      const keys = source.key === undefined ? (source.items ?? []).map(({ key }) => key) : [source.key];
      return { kind, name: source.name, keys };
    });
  return [
    ...required("ConfigMap", [
      ...[...used, ...projected].map(({ configMap }) => configMap),
      ...env.map((source) => source?.configMapKeyRef),
      ...envFrom.map(({ configMapRef }) => configMapRef),
    ]),
    ...required("Secret", [
      ...used.map(({ secret }) => secret && { ...secret, name: secret.secretName }),
      ...projected.map(({ secret }) => secret),
      ...env.map((source) => source?.secretKeyRef),
      ...envFrom.map(({ secretRef }) => secretRef),
    ]),
  ];
}

/** A Secret's keys cannot be seen without its data, so it is `true` if it exists. */
export async function lookUp(
  kube: KubeReader,
  namespace: string,
  { kind, name }: Reference,
): Promise<string[] | boolean> {
  const ref = { namespace, name };
  return kind === "Secret" ? hasSecret(kube, ref) : ((await configMapKeys(kube, ref)) ?? false);
}

export function whatIsMissing({ kind, name, keys }: Reference, found: string[] | boolean): string[] {
  if (typeof found === "boolean") return found ? [] : [`${kind} ${name} does not exist`];
  return keys.filter((key) => !found.includes(key)).map((key) => `${kind} ${name} has no key ${key}`);
}

export function whatIsWrongWith(name: string, claim: ItemOf<typeof pvcs> | undefined): string[] {
  if (!claim) return [`PVC ${name} does not exist`];
  return claim.status.phase === "Lost" ? [`PVC ${name} has lost its volume`] : [];
}
