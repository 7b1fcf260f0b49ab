// LINSTOR under the Piraeus operator. Its state is in no Kubernetes object, so its own client is run in the
// controller's pod, where that has the API's certificates.
import { z } from "zod";
import type { KubeReader } from "../kube/client";
import { type Pod, pods } from "../kube/kinds";
import { execInPod } from "../kube/pod-access";
import { describeError, UnexpectedReply, Unreachable } from "../util/errors";
import { jsonOrUndefined } from "../util/text";

export const LINSTOR_DRIVER = "linstor.csi.linbit.com";
const CONTROLLER = "linstor-controller";
const LIST_VOLUMES = ["linstor", "--machine-readable", "--output-version", "v1", "resource", "list-volumes"];

/** One resource on one node. LINSTOR leaves out whatever is empty or false. */
const resource = z.object({
  name: z.string(),
  node_name: z.string(),
  flags: z.array(z.string()).default([]),
  layer_object: z
    .object({
      type: z.string().optional(),
      drbd: z
        .object({ connections: z.record(z.string(), z.object({ connected: z.boolean().default(false) })).default({}) })
        .optional(),
    })
    .prefault({}),
  volumes: z.array(z.object({ state: z.object({ disk_state: z.string().optional() }).prefault({}) })).default([]),
});
export type LinstorResource = z.infer<typeof resource>;

export const CONTROLLER_SELECTOR = `app.kubernetes.io/component=${CONTROLLER}`;

export function isLinstorController({ metadata }: Pod): boolean {
  return metadata.labels["app.kubernetes.io/component"] === CONTROLLER;
}

const linstorPods = { ...pods, labelSelector: `app.kubernetes.io/component in (${CONTROLLER},linstor-satellite)` };

/** The satellites count too, since the controller may be outside the cluster. */
export async function hasLinstor(kube: KubeReader): Promise<boolean> {
  return ((await kube.list(linstorPods)) ?? []).length > 0;
}

export async function listResources(kube: KubeReader, { metadata }: Pod): Promise<LinstorResource[]> {
  const { exitCode, stdout, stderr } = await execInPod(kube, { ...metadata, container: CONTROLLER }, LIST_VOLUMES);
  if (exitCode !== 0) throw new Unreachable(`linstor exited with ${exitCode}: ${describeError(stderr.trim())}`);
  const answer = z.tuple([z.array(resource)]).safeParse(jsonOrUndefined(stdout.toString()));
  if (!answer.success) throw new UnexpectedReply("linstor printed something other than a list of volumes");
  return answer.data[0];
}
