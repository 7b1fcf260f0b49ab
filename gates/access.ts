// Whether the credentials can carry the run through, so that a refusal shows in the preview and not halfway.
import pLimit from "p-limit";
import { z } from "zod";
import { AccessDenied, InputError } from "../cluster/errors";
import type { KubeReader } from "../cluster/kube/client";
import { isReady, nodes } from "../cluster/kube/kinds";
import type { MachineFacts } from "../cluster/machine";
import { groupBy, listSome } from "../cluster/values";
import type { Gate, Turn } from "./gate";
import type { Look } from "./look";
import type { GateResult } from "./verdicts";

/** One thing that Kubernetes may allow or refuse. `resource` is written as in a Role. */
export interface Permission {
  verb: string;
  group: string;
  resource: string;
  name?: string;
  namespace?: string;
}

/** Only the survey of a whole run says what the run will ask of Kubernetes. */
type TurnWithNeeds = Turn & { needs?: Permission[] };

const REVIEWS_AT_ONCE = 16;
const MACHINES_TO_COMPARE = 5;
const EVERYTHING: Permission = { verb: "*", group: "*", resource: "*" };

export const access: Gate<{ context: string; denied: Permission[] }> = {
  name: "access",
  phases: ["pre"],

  async read({ cluster: { kube } }, { needs }: TurnWithNeeds) {
    if (!needs) return undefined;
    if (await isAllowed(kube, EVERYTHING)) return { context: kube.context, denied: [] };
    const limit = pLimit(REVIEWS_AT_ONCE);
    const allowed = await Promise.all(needs.map((need) => limit(isAllowed, kube, need)));
    return { context: kube.context, denied: needs.filter((_, index) => !allowed[index]) };
  },

  judge({ context, denied }) {
    if (denied.length === 0) return [];
    const lines = [...groupBy(denied, describeObject)].map(
      ([object, same]) => `\n    ${[...new Set(same.map(({ verb }) => verb))].join(", ")} ${object}`,
    );
    const found = `Kubernetes context "${context}" lacks rights that this run needs:${lines.join("")}`;
    const fix = "Grant them in a role, or choose another context. paceline:footprint declares an account for rolls.";
    return [{ verdict: "block", found, fix }];
  },
};

function describeObject({ group, resource, name, namespace }: Permission): string {
  return `${resource}${group ? `.${group}` : ""}${name ? ` "${name}"` : ""}${namespace ? ` in ${namespace}` : ""}`;
}

/** Unlike a review of the rules, this is answered by every authorizer that the API server has. */
export async function isAllowed(kube: KubeReader, permission: Permission): Promise<boolean> {
  const [resource, subresource] = permission.resource.split("/");
  const reply = await kube.transport.send("/apis/authorization.k8s.io/v1/selfsubjectaccessreviews", {
    method: "POST",
    body: { spec: { resourceAttributes: { ...permission, resource, subresource } } },
  });
  return z.object({ status: z.object({ allowed: z.boolean() }) }).parse(JSON.parse(reply)).status.allowed;
}

/** Every gate that was refused says so too. While this gate blocks, its one list stands for them all. */
export function withoutRepeatedRefusals(results: GateResult[]): GateResult[] {
  if (!results.some(({ gate, verdict }) => gate === access.name && verdict === "block")) return results;
  return results.map((result) => ({
    ...result,
    findings: result.findings.filter(
      ({ found }) => result.gate === access.name || !/ cannot \w+ resource /.test(found),
    ),
  }));
}

/** With a talosconfig for another cluster every node would look silent or foreign, each with a message of its own. */
export async function requireOneCluster(look: Look, parked: string[]): Promise<void> {
  const { machines, members, kube } = look.cluster;
  if (machines.kind !== "talos") return;
  const registered = new Map((await look.list(nodes)).map((node) => [node.metadata.name, node]));
  const sample = members
    .filter(({ name }) => !parked.includes(name))
    .sort((a, b) => a.role.localeCompare(b.role))
    .slice(0, MACHINES_TO_COMPARE);

  const strangers: MachineFacts[] = [];
  async function recognise(name: string): Promise<void> {
    const facts = await look.facts(name);
    const node = registered.get(facts.nodeName);
    if (node && (node.status.nodeInfo.bootID === facts.bootId || !isReady(node))) return;
    strangers.push(facts);
    throw new Error("not this cluster's");
  }
  const isRecognised = await Promise.any(sample.map(({ name }) => recognise(name))).then(
    () => true,
    () => false,
  );
  if (isRecognised) return;

  const discovered: { hostname: string; addresses?: string[] }[] | undefined = await machines
    .discover()
    .catch((error: unknown) => {
      if (error instanceof AccessDenied) throw error;
      return undefined;
    });
  const addresses = new Set([...registered.values()].flatMap(({ status }) => status.addresses.map((a) => a.address)));
  const reachesOthers = discovered?.every((member) => member.addresses?.some((one) => addresses.has(one)) === false);
  // One machine whose Node has an older boot ID may just have rebooted.
  const meetsOthers = strangers.length > 1 || strangers.some(({ nodeName }) => !registered.has(nodeName));
  if (!reachesOthers && !meetsOthers) return;

  const theirs = discovered?.map(({ hostname }) => hostname) ?? strangers.map(({ nodeName }) => nodeName);
  throw new InputError(
    `Kubernetes context "${kube.context}" and ${machines.via} are for different clusters: the machines that Talos ` +
      `reaches (${listSome(theirs, 3)}) are not those behind the Nodes (${listSome([...registered.keys()], 3)}). ` +
      "Choose matching ones in paceline:kubeconfig.context and paceline:talosconfig.context.",
  );
}
