// Kubernetes's own kinds, each declared once. Parsing drops every field that is not named here.
import { z } from "zod";

/** A list of objects on the API server. Declare each once, as a constant: caches are keyed by it. */
export interface Kind<Item extends KubeObject = KubeObject> {
  apiVersion: string;
  plural: string;
  schema: z.ZodType<Item>;
  /** All namespaces when absent. */
  namespace?: string;
  labelSelector?: string;
  fieldSelector?: string;
  /** The kind to which `withFields` added. */
  base?: Kind;
}

export type ItemOf<K> = K extends Kind<infer Item> ? Item : never;

export const stringMap = z.record(z.string(), z.string()).default({});

export const metadata = z.object({
  name: z.string(),
  namespace: z.string().optional(),
  uid: z.string().default(""),
  resourceVersion: z.string().default(""),
  generation: z.number().optional(),
  creationTimestamp: z.string().nullish(),
  deletionTimestamp: z.string().optional(),
  finalizers: z.array(z.string()).optional(),
  labels: stringMap,
  annotations: stringMap,
  ownerReferences: z
    .array(
      z.object({
        apiVersion: z.string(),
        kind: z.string(),
        name: z.string(),
        uid: z.string(),
        controller: z.boolean().optional(),
      }),
    )
    .default([]),
});

export interface KubeObject {
  metadata: z.infer<typeof metadata>;
}

export const conditions = z
  .array(
    z.object({
      type: z.string(),
      status: z.string(),
      reason: z.string().optional(),
      message: z.string().optional(),
      lastTransitionTime: z.string().nullish(),
    }),
  )
  .nullish()
  .transform((list) => list ?? []);

export function isTrue(list: z.infer<typeof conditions>, type: string): boolean {
  return list.some((condition) => condition.type === type && condition.status === "True");
}

export const labelSelector = z.object({
  matchLabels: stringMap,
  matchExpressions: z
    .array(z.object({ key: z.string(), operator: z.string(), values: z.array(z.string()).default([]) }))
    .default([]),
});

/** Every kind that the loaded modules have declared, for `paceline conformance` to read. */
export const declaredKinds: Kind[] = [];

export function kind<Shape extends z.ZodRawShape>(
  apiVersion: string,
  plural: string,
  shape: Shape,
): Kind<z.infer<z.ZodObject<Shape>> & KubeObject> {
  const declared = { apiVersion, plural, schema: withShape(z.object({ metadata }), shape) };
  declaredKinds.push(declared);
  return declared;
}

/** The same kind with more fields, for a few selected objects. Keeping these fields for all would cost memory. */
export function withFields<Item extends KubeObject, Shape extends z.ZodRawShape>(
  base: Kind<Item>,
  shape: Shape,
): Kind<z.infer<z.ZodObject<Shape>> & Item> {
  const declared = { ...base, base, schema: withShape(base.schema, shape) };
  declaredKinds.push(declared);
  return declared;
}

/** As an intersection, but that would compare and copy the whole of each object. Only shared keys need it. */
function withShape<Item, Shape extends z.ZodRawShape>(
  schema: z.ZodType<Item>,
  shape: Shape,
): z.ZodType<z.infer<z.ZodObject<Shape>> & Item> {
  if (!(schema instanceof z.ZodObject)) return z.intersection(schema, z.object(shape));
  const own = schema.shape as z.ZodRawShape;
  const added = Object.entries(shape).map(([key, field]) => [key, own[key] ? z.intersection(own[key], field) : field]);
  const extended: z.ZodType = schema.safeExtend(Object.fromEntries(added) as never);
  return extended as z.ZodType<z.infer<z.ZodObject<Shape>> & Item>;
}

/** `namespace/name`. */
export function nameOf({ metadata: { namespace, name } }: KubeObject): string {
  return namespace ? `${namespace}/${name}` : name;
}

/** The core group is "". */
export function groupOf({ apiVersion }: Pick<Kind, "apiVersion">): string {
  return apiVersion.replace(/\/?[^/]*$/, "");
}

export function controllerOf(object: KubeObject): KubeObject["metadata"]["ownerReferences"][number] | undefined {
  return object.metadata.ownerReferences.find((owner) => owner.controller);
}

export const namespaces = kind("v1", "namespaces", {});
export const configMaps = kind("v1", "configmaps", { data: stringMap });
export const daemonSets = kind("apps/v1", "daemonsets", {
  spec: z.object({
    template: z.object({
      spec: z.object({
        containers: z.array(
          z.object({
            image: z.string().default(""),
            command: z.array(z.string()).default([]),
            args: z.array(z.string()).default([]),
            env: z.array(z.object({ name: z.string(), value: z.string().optional() })).default([]),
          }),
        ),
      }),
    }),
  }),
});

const replicas = z.number().default(1);
const observed = z.object({ observedGeneration: z.number().default(0) }).prefault({});

export const deployments = kind("apps/v1", "deployments", {
  spec: z.object({ replicas }),
  status: observed.unwrap().extend({ conditions }).prefault({}),
});
export type Deployment = ItemOf<typeof deployments>;

export const statefulSets = kind("apps/v1", "statefulsets", {
  spec: z.object({
    replicas,
    ordinals: z.object({ start: z.number().default(0) }).prefault({}),
    persistentVolumeClaimRetentionPolicy: z.object({ whenScaled: z.string().optional() }).optional(),
    template: z.object({ metadata: z.object({ labels: stringMap }).prefault({}) }).prefault({}),
  }),
  status: observed,
});
export type StatefulSet = ItemOf<typeof statefulSets>;

/** Of the fields that each client has set, only what tells whose a cordon is. */
const cordonFields = z.object({
  fieldsV1: z
    .object({
      "f:metadata": z.object({ "f:annotations": z.record(z.string(), z.unknown()).optional() }).optional(),
      "f:spec": z.object({ "f:unschedulable": z.object({}).optional() }).optional(),
    })
    .optional(),
});

export const nodes = kind("v1", "nodes", {
  metadata: z.object({ managedFields: z.array(cordonFields).optional() }),
  spec: z
    .object({
      unschedulable: z.boolean().default(false),
      // Loose, since a patch writes the whole list back, with such fields as `timeAdded`.
      taints: z.array(z.looseObject({ key: z.string(), value: z.string().optional(), effect: z.string() })).default([]),
    })
    .prefault({}),
  status: z
    .object({
      conditions,
      addresses: z.array(z.object({ type: z.string(), address: z.string() })).default([]),
      nodeInfo: z
        .object({
          bootID: z.string().default(""),
          osImage: z.string().default(""),
          kubeletVersion: z.string().default(""),
        })
        .prefault({}),
      volumesInUse: z.array(z.string()).default([]),
    })
    .prefault({}),
});
export type KubeNode = ItemOf<typeof nodes>;

export const tolerations = z
  .array(
    z.object({
      key: z.string().optional(),
      operator: z.string().optional(),
      value: z.string().optional(),
      effect: z.string().optional(),
    }),
  )
  .default([]);

export const pods = kind("v1", "pods", {
  spec: z.object({
    nodeName: z.string().optional(),
    nodeSelector: stringMap,
    tolerations,
    priority: z.number().default(0),
    terminationGracePeriodSeconds: z.number().default(30),
    containers: z.array(z.object({ name: z.string().default(""), image: z.string().default("") })).default([]),
    volumes: z
      .array(
        z.object({
          name: z.string(),
          persistentVolumeClaim: z.object({ claimName: z.string() }).optional(),
          ephemeral: z.object({}).optional(),
        }),
      )
      .default([]),
  }),
  status: z
    .object({
      phase: z.string().default("Pending"),
      reason: z.string().optional(),
      conditions,
      containerStatuses: z
        .array(
          z.object({
            restartCount: z.number().default(0),
            lastState: z
              .object({
                terminated: z.object({ startedAt: z.string().nullish(), finishedAt: z.string().nullish() }).optional(),
              })
              .prefault({}),
            state: z
              .object({
                waiting: z.object({ reason: z.string().optional(), message: z.string().optional() }).optional(),
                terminated: z.object({ exitCode: z.number(), message: z.string().optional() }).optional(),
              })
              .prefault({}),
          }),
        )
        .default([]),
    })
    .prefault({}),
});
export type Pod = ItemOf<typeof pods>;

export const pdbs = kind("policy/v1", "poddisruptionbudgets", {
  spec: z.object({
    selector: labelSelector.nullish(),
    minAvailable: z.union([z.number(), z.string()]).optional(),
    maxUnavailable: z.union([z.number(), z.string()]).optional(),
    unhealthyPodEvictionPolicy: z.string().optional(),
  }),
  status: z
    .object({
      observedGeneration: z.number().default(0),
      currentHealthy: z.number().default(0),
      desiredHealthy: z.number().default(0),
      disruptionsAllowed: z.number().default(0),
      expectedPods: z.number().default(0),
      conditions,
    })
    .prefault({}),
});
export type PodDisruptionBudget = ItemOf<typeof pdbs>;

export const volumeAttachments = kind("storage.k8s.io/v1", "volumeattachments", {
  spec: z.object({
    attacher: z.string(),
    nodeName: z.string(),
    source: z.object({ persistentVolumeName: z.string().optional() }),
  }),
  status: z
    .object({
      attached: z.boolean().default(false),
      attachError: z.object({ message: z.string().default("") }).optional(),
    })
    .prefault({}),
});

export const persistentVolumes = kind("v1", "persistentvolumes", {
  spec: z.object({
    // The API checks nothing in it, and people empty it by hand to reuse a volume.
    claimRef: z.object({ namespace: z.string().default(""), name: z.string().default("") }).optional(),
    csi: z.object({ driver: z.string(), volumeHandle: z.string() }).optional(),
  }),
});

export const storageClasses = kind("storage.k8s.io/v1", "storageclasses", {
  provisioner: z.string(),
  parameters: stringMap,
  volumeBindingMode: z.string().optional(),
});
export type StorageClass = ItemOf<typeof storageClasses>;

export const csiNodes = kind("storage.k8s.io/v1", "csinodes", {
  spec: z.object({ drivers: z.array(z.object({ name: z.string() })).nullish() }),
});

export const pvcs = kind("v1", "persistentvolumeclaims", {
  spec: z.object({ volumeName: z.string().optional() }).prefault({}),
  status: z.object({ phase: z.string().optional() }).prefault({}),
});

export const events = kind("v1", "events", { message: z.string().default("") });

export const eventDetails = withFields(events, {
  type: z.string().default(""),
  reason: z.string().default(""),
  involvedObject: z
    .object({ kind: z.string().default(""), namespace: z.string().optional(), name: z.string().default("") })
    .prefault({}),
  source: z.object({ host: z.string().optional() }).prefault({}),
  firstTimestamp: z.string().nullish(),
  lastTimestamp: z.string().nullish(),
  eventTime: z.string().nullish(),
  series: z.object({ lastObservedTime: z.string().nullish() }).nullish(),
});

export const leases = kind("coordination.k8s.io/v1", "leases", {
  spec: z.object({
    holderIdentity: z.string().default(""),
    acquireTime: z.string().optional(),
    renewTime: z.string().optional(),
    leaseDurationSeconds: z.number().default(0),
  }),
});

export const autoscalers = kind("autoscaling/v2", "horizontalpodautoscalers", {
  spec: z.object({
    scaleTargetRef: z.object({ kind: z.string(), name: z.string() }),
    minReplicas: z.number().default(1),
  }),
});

export function isReady(object: KubeNode | Pod): boolean {
  return isTrue(object.status.conditions, "Ready") && !object.metadata.deletionTimestamp;
}

/** Its PVCs, as `namespace/name`. An ephemeral volume's is not among them. */
export function claimsOf({ metadata, spec }: Pod): string[] {
  return spec.volumes.flatMap(({ persistentVolumeClaim: claim }) =>
    claim ? `${metadata.namespace}/${claim.claimName}` : [],
  );
}

export function isFinished(pod: Pod): boolean {
  return pod.status.phase === "Succeeded" || pod.status.phase === "Failed";
}
