import { z } from "zod";
import { hasStatus } from "../util/errors";
import type { KubeReader } from "./client";

const resourceList = z.object({
  resources: z.array(z.object({ name: z.string(), kind: z.string(), namespaced: z.boolean() })),
});

const groupList = z.object({
  groups: z.array(z.object({ versions: z.array(z.object({ groupVersion: z.string() })) })),
});

export interface ServedKind {
  kind: string;
  plural: string;
  namespaced: boolean;
}

/** The kinds of one API version, less subresources. Empty when the cluster does not serve that version. */
export async function servedKinds(kube: KubeReader, apiVersion: string): Promise<ServedKind[]> {
  const parts = apiVersion.split("/").map(encodeURIComponent);
  try {
    const { resources } = await kube.read(`/${parts.length > 1 ? "apis" : "api"}/${parts.join("/")}`, resourceList);
    return resources
      .filter(({ name }) => !name.includes("/"))
      .map(({ name, kind, namespaced }) => ({ kind, plural: name, namespaced }));
  } catch (error) {
    if (hasStatus(error, 404)) return [];
    throw error;
  }
}

/** Every API version outside the core group. Undefined from a server that has only just started, and lists none yet. */
export async function servedVersions(kube: KubeReader): Promise<Set<string> | undefined> {
  const { groups } = await kube.read("/apis", groupList);
  const served = new Set(groups.flatMap(({ versions }) => versions.map(({ groupVersion }) => groupVersion)));
  return served.has("apps/v1") ? served : undefined;
}
