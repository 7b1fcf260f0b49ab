// What decides where a pod can run, and what it needs to start. Too much to keep for every wait, so these are
// separate lists.
import { z } from "zod";
import {
  type ItemOf,
  kind,
  labelSelector,
  nodes,
  persistentVolumes,
  pods,
  statefulSets,
  stringMap,
  tolerations,
  withFields,
} from "./kinds";
import { parseQuantity } from "./quantity";

const list = <Item extends z.ZodType>(item: Item): z.ZodOptional<z.ZodArray<Item>> => z.array(item).optional();

const amounts = z.record(z.string(), z.coerce.string().transform(parseQuantity)).optional();
const resources = z.object({ requests: amounts, limits: amounts }).optional();

const named = z.object({ name: z.string().default(""), optional: z.boolean().optional() });
const keyed = named.extend({ key: z.string() });
const items = list(z.object({ key: z.string() }));

const container = z.object({
  restartPolicy: z.string().optional(),
  resources,
  ports: list(
    z.object({ hostPort: z.number().optional(), hostIP: z.string().optional(), protocol: z.string().optional() }),
  ),
  env: list(
    z.object({ valueFrom: z.object({ configMapKeyRef: keyed.optional(), secretKeyRef: keyed.optional() }).optional() }),
  ),
  envFrom: list(z.object({ configMapRef: named.optional(), secretRef: named.optional() })),
  volumeMounts: list(z.object({ name: z.string() })),
  volumeDevices: list(z.object({ name: z.string() })),
});

const volume = z.object({
  name: z.string(),
  persistentVolumeClaim: z.object({ claimName: z.string() }).optional(),
  configMap: named.extend({ items }).optional(),
  secret: z.object({ secretName: z.string().default(""), optional: z.boolean().optional() }).optional(),
  projected: z
    .object({
      sources: z.array(z.object({ configMap: named.extend({ items }).optional(), secret: named.optional() })).nullish(),
    })
    .optional(),
  hostPath: z.object({ path: z.string() }).optional(),
  flexVolume: z.object({}).optional(),
  iscsi: z.object({}).optional(),
});

const expressions = labelSelector.shape.matchExpressions;
const nodeSelector = z.object({
  nodeSelectorTerms: z.array(z.object({ matchExpressions: expressions, matchFields: expressions })).nullish(),
});
export type NodeSelector = z.infer<typeof nodeSelector>;

const podTerm = z.object({
  topologyKey: z.string(),
  labelSelector: labelSelector.optional(),
  namespaces: list(z.string()),
  namespaceSelector: labelSelector.optional(),
  matchLabelKeys: list(z.string()),
  mismatchLabelKeys: list(z.string()),
});
export type PodTerm = z.infer<typeof podTerm>;
const podTerms = z.object({ requiredDuringSchedulingIgnoredDuringExecution: list(podTerm) }).optional();

export const podSpec = z.object({
  nodeName: z.string().optional(),
  nodeSelector: stringMap,
  tolerations,
  priority: z.number().default(0),
  preemptionPolicy: z.string().optional(),
  schedulerName: z.string().default("default-scheduler"),
  schedulingGates: list(z.object({})),
  resourceClaims: list(z.object({})),
  affinity: z
    .object({
      nodeAffinity: z.object({ requiredDuringSchedulingIgnoredDuringExecution: nodeSelector.optional() }).optional(),
      podAffinity: podTerms,
      podAntiAffinity: podTerms,
    })
    .optional(),
  topologySpreadConstraints: list(
    podTerm.pick({ topologyKey: true, labelSelector: true, matchLabelKeys: true }).extend({
      maxSkew: z.number(),
      whenUnsatisfiable: z.string(),
      minDomains: z.number().optional(),
      nodeAffinityPolicy: z.string().optional(),
      nodeTaintsPolicy: z.string().optional(),
    }),
  ),
  overhead: amounts,
  resources,
  initContainers: list(container),
  containers: z.array(container).default([]),
  volumes: z.array(volume).default([]),
});
export type PodSpec = z.infer<typeof podSpec>;

export const podsInDetail = withFields(pods, { spec: podSpec });
export type DetailedPod = ItemOf<typeof podsInDetail>;

export const nodesInDetail = withFields(nodes, { status: z.object({ allocatable: amounts }).prefault({}) });
export type DetailedNode = ItemOf<typeof nodesInDetail>;

export const volumesInDetail = withFields(persistentVolumes, {
  spec: z.object({
    storageClassName: z.string().optional(),
    nodeAffinity: z.object({ required: nodeSelector.optional() }).optional(),
    flexVolume: z.object({}).optional(),
    iscsi: z.object({}).optional(),
  }),
  status: z.object({ phase: z.string().optional() }).prefault({}),
});
export type DetailedVolume = ItemOf<typeof volumesInDetail>;

/** Kept whole, to be sent back in a dry run. */
export const podTemplate = z.object({
  metadata: z
    .object({ labels: stringMap, annotations: stringMap, finalizers: z.array(z.string()).optional() })
    .prefault({}),
  spec: z.looseObject({ volumes: list(z.looseObject({ name: z.string() })) }).prefault({}),
});
export type PodTemplate = z.infer<typeof podTemplate>;

export const replicaSets = kind("apps/v1", "replicasets", {
  // Most are old revisions, which make no pods.
  spec: z
    .object({ replicas: z.number().default(1), template: podTemplate })
    .transform(({ replicas, template }) => ({ template: replicas > 0 ? template : undefined })),
});
export type ReplicaSet = ItemOf<typeof replicaSets>;

export const statefulSetsInDetail = withFields(statefulSets, {
  spec: z.object({
    podManagementPolicy: z.string().default("OrderedReady"),
    serviceName: z.string().optional(),
    template: podTemplate.prefault({}),
    volumeClaimTemplates: list(z.object({ metadata: z.object({ name: z.string() }) })),
    updateStrategy: z.object({ rollingUpdate: z.object({ partition: z.number().optional() }).optional() }).optional(),
  }),
  status: z.object({ updateRevision: z.string().optional() }).prefault({}),
});
export type DetailedStatefulSet = ItemOf<typeof statefulSetsInDetail>;
