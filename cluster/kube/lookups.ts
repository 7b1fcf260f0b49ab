// Whether the objects that a pod refers to exist.
import { z } from "zod";
import { type KubeReader, objectPath, type Ref, unlessMissing } from "./client";
import { configMaps, type Pod, pods, stringMap } from "./kinds";
import { type PodTemplate, podTemplate } from "./pod-specs";

const AS_TABLE = { Accept: "application/json;as=Table;g=meta.k8s.io;v=v1" };

const pathOf = (plural: string, ref: Ref): string => objectPath({ ...configMaps, plural }, ref);

/** Asks for a table row with no object. Even the metadata may hold the data, in kubectl's last-applied annotation. */
export async function hasSecret(kube: KubeReader, ref: Ref): Promise<boolean> {
  const row = kube.transport.send(`${pathOf("secrets", ref)}?includeObject=None`, { headers: AS_TABLE });
  return (await unlessMissing(row)) !== undefined;
}

/** Undefined when there is no such ConfigMap. */
export function configMapKeys(kube: KubeReader, ref: Ref): Promise<string[] | undefined> {
  const keys = z
    .object({ data: stringMap, binaryData: stringMap })
    .transform(({ data, binaryData }) => Object.keys({ ...data, ...binaryData }));
  return unlessMissing(kube.read(objectPath(configMaps, ref), keys));
}

/** Undefined when there is no such Service, or it selects no pods itself. */
export function serviceSelector(kube: KubeReader, ref: Ref): Promise<Record<string, string> | undefined> {
  const selector = z.object({ spec: z.object({ selector: z.record(z.string(), z.string()).optional() }) });
  return unlessMissing(kube.read(pathOf("services", ref), selector)).then((service) => service?.spec.selector);
}

/** Undefined when the pod has gone. */
export function wholePod(kube: KubeReader, { metadata }: Pod): Promise<PodTemplate | undefined> {
  return unlessMissing(kube.read(objectPath(pods, metadata), podTemplate));
}
