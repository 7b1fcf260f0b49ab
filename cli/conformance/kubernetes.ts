// The API server's ways, and Kubernetes's own objects.
import { createInterface } from "node:readline";
import semver from "semver";
import { z } from "zod";
import { clusterIdentity } from "../../cluster/connect";
import { listPath } from "../../cluster/kube/client";
import { servedKinds } from "../../cluster/kube/discovery";
import {
  autoscalers,
  pvcs,
  controllerOf,
  csiNodes,
  events,
  isReady,
  leases,
  nodes,
  pods,
  storageClasses,
} from "../../cluster/kube/kinds";
import * as kinds from "../../cluster/kube/kinds";
import { podLog } from "../../cluster/kube/pod-access";
import { isAllowed } from "../../cluster/kube/reviews";
import { watchEvent } from "../../cluster/kube/watch-cache";
import { roleOf } from "../../cluster/machines/members";
import { deadline } from "../../cluster/util/deadline";
import { ApiError, Unreachable } from "../../cluster/util/errors";
import { readHolder } from "../../components/lock/lease";
import { HOME_NAMESPACE, readJournal } from "../../components/record/journal";
import { fencedKinds } from "../../gates/fences/gate";
import type { ClusterView } from "../../gates/framework/cluster-view";
import { readComponents } from "../../gates/kubernetes/components";
import { assume, inEach, inSome, isTime, type Notes, notMade, ok, type Part, type Scene } from "./check";
import { compareFields, keyOf, listed, together } from "./lists";
import { counted, say, Words } from "./words";

const NO_SUCH_NAME = "paceline-conformance-no-such-object";
const POD_PHASES = ["Pending", "Running", "Succeeded", "Failed", "Unknown"];
const OPERATORS = ["In", "NotIn", "Exists", "DoesNotExist"];
const WATCH_TIMEOUT_MS = 10_000;

const warnings = {
  ...events,
  namespace: HOME_NAMESPACE,
  fieldSelector: `involvedObject.name!=${NO_SUCH_NAME},type=Warning`,
};
const watchError = z.object({ type: z.literal("ERROR"), object: z.object({ code: z.number() }) });
const page = z.object({
  metadata: z.object({ continue: z.string().default("") }),
  items: z.array(z.object({ metadata: z.object({ uid: z.string() }) })),
});

export async function serverVersion(view: ClusterView): Promise<string> {
  const reading = (): Promise<{ gitVersion: string }> =>
    view.cluster.kube.read("/version", z.object({ gitVersion: z.string() }));
  return (await view.once("server version", reading)).gitVersion;
}

async function version({ view }: Scene): Promise<Notes> {
  return [assume(semver.valid(await serverVersion(view)), say`a version in gitVersion`)];
}

async function clock({ target: { kube } }: Scene): Promise<Notes> {
  const response = await kube.transport.open("/version");
  response.resume();
  return [assume(isTime(response.headers.date), say`a Date header, which is Paceline's clock`)];
}

async function discovery({ target: { kube } }: Scene): Promise<Notes> {
  const [core, none, all] = await Promise.all([
    servedKinds(kube, "v1"),
    servedKinds(kube, "conformance.paceline.dev/v1"),
    kube.read("/api/v1", z.object({ resources: z.array(z.object({ name: z.string() })) })),
  ]);
  const scopeOf = (name: string): boolean | undefined => core.find(({ kind }) => kind === name)?.namespaced;
  const evicts = all.resources.some(({ name }) => name === "pods/eviction");
  return [
    assume(scopeOf("Pod") === true && scopeOf("Node") === false, say`pods in namespaces, and nodes outside them`),
    assume(none.length === 0, say`no kinds in a group that does not exist`),
    assume(evicts, say`pods/eviction`),
  ];
}

async function paging({ target: { kube }, view }: Scene): Promise<Notes> {
  if ((await view.list(pods)).length < 2) return [notMade(say`too few pods for two pages`)];
  const first = await kube.read(listPath(pods, { limit: "1" }), page);
  // A proxy may ignore the limit. That loses nothing.
  if (first.items.length > 1) return [ok(say`the limit is ignored`)];
  if (!first.metadata.continue) return [assume(false, say`metadata.continue on the first of several pages`)];
  const second = await kube.read(listPath(pods, { limit: "1", continue: first.metadata.continue }), page);
  const [one, other] = [first, second].map(({ items }) => items[0]?.metadata.uid);
  return [assume(other && other !== one, say`another object on the second page`)];
}

async function selectors({ view }: Scene): Promise<Notes> {
  const nodeName = (await view.list(pods)).find(({ spec }) => spec.nodeName)?.spec.nodeName ?? NO_SUCH_NAME;
  const [onNode, labelled] = await Promise.all([
    view.list({ ...pods, fieldSelector: `spec.nodeName=${nodeName}` }),
    view.list({ ...pods, labelSelector: `app in (${NO_SUCH_NAME})` }),
  ]);
  const isWhole = onNode.length > 0 || nodeName === NO_SUCH_NAME;
  const isPure = onNode.every(({ spec }) => spec.nodeName === nodeName);
  return [
    assume(isWhole && isPure, say`a field selector to give the pods of one node`),
    assume(labelled.length === 0, say`a label selector to leave other pods out`),
  ];
}

async function oneObject({ target: { kube } }: Scene): Promise<Notes> {
  const [identity, missing] = await Promise.all([clusterIdentity(kube), kube.get(nodes, { name: NO_SUCH_NAME })]);
  return [assume(identity, say`kube-system to have a UID`), assume(!missing, say`404 for an object that is missing`)];
}

/** One watch starts where a list ended, as Paceline's do. One from version 0 is sure to bring an event. */
async function watch({ target: { kube } }: Scene): Promise<Notes> {
  const signal = deadline(WATCH_TIMEOUT_MS);
  async function open(start: Record<string, string>): ReturnType<typeof kube.transport.open> {
    // It outlasts our patience, so that a proxy which holds events back until the end is found out.
    const query = { watch: "true", timeoutSeconds: "20", ...start };
    const response = await kube.transport.open(listPath(nodes, query), { signal });
    if (response.statusCode === 200) return response;
    response.destroy();
    throw new ApiError(response.statusCode ?? 0, "the watch was refused");
  }
  const { resourceVersion = "" } = (await kube.listWithVersion(nodes)) ?? {};
  (await open({ resourceVersion, allowWatchBookmarks: "true" })).destroy();
  // With bookmarks this would be a streamed list, which an older etcd cannot serve.
  const response = await open({ resourceVersion: "0" });
  try {
    for await (const line of createInterface({ input: response })) {
      const event: unknown = JSON.parse(line);
      const refusal = watchError.safeParse(event).data;
      if (refusal) throw new ApiError(refusal.object.code, "the watch failed");
      const { type, object } = watchEvent.parse(event);
      return [
        assume(resourceVersion, say`a list to have a resourceVersion`),
        assume(type === "ADDED" && nodes.schema.safeParse(object).success, say`a Node as the first event`),
      ];
    }
  } catch (error) {
    if (!signal.aborted) throw error;
  } finally {
    response.destroy();
  }
  throw new Unreachable("timed out");
}

async function accessReview({ target: { kube }, view }: Scene): Promise<Notes> {
  const [allowed] = await Promise.all([
    isAllowed(kube, { verb: "list", group: "", resource: "nodes" }),
    view.list(nodes),
  ]);
  return [assume(allowed, say`consent to a list that has just been served`)];
}

function judgeNodes(all: kinds.KubeNode[]): Notes {
  const ready = all.filter(isReady).map(({ status }) => status.nodeInfo);
  const readiness = ({ status }: kinds.KubeNode): string | null | undefined =>
    status.conditions.find(({ type }) => type === "Ready")?.lastTransitionTime;
  return [
    assume(
      all.some((node) => roleOf(node) === "controlplane"),
      say`a Node with the control plane's role label`,
    ),
    inSome(all, (node) => isTime(readiness(node)), say`a Ready condition with its time`),
    inSome(all, ({ status }) => status.addresses.some(({ type }) => type === "InternalIP"), say`an InternalIP`),
    inSome(all, ({ status }) => /^(Talos|Flatcar)/.test(status.nodeInfo.osImage), say`Talos or Flatcar in osImage`),
    inEach(ready, ({ bootID }) => bootID, say`a Ready node to have a bootID`),
    inEach(ready, ({ kubeletVersion }) => semver.clean(kubeletVersion), say`a version in kubeletVersion`),
  ];
}

function judgePods(all: kinds.Pod[]): Notes {
  const running = all.filter(({ status }) => status.phase === "Running");
  const mirrors = all.filter((pod) => controllerOf(pod)?.kind === "Node");
  return [
    inEach(all, ({ status }) => POD_PHASES.includes(status.phase), say`a known status.phase`),
    inEach(running, ({ spec }) => spec.nodeName, say`a running pod to have a node`),
    inSome(running, ({ status }) => status.conditions.some(({ type }) => type === "Ready"), say`a Ready condition`),
    inEach(
      mirrors,
      ({ metadata }) => "kubernetes.io/config.mirror" in metadata.annotations,
      say`a static pod to be marked as a mirror`,
    ),
  ];
}

function judgePdbs(all: kinds.PodDisruptionBudget[]): Notes {
  const terms = all.flatMap(({ spec }) => spec.selector?.matchExpressions ?? []);
  return [
    inSome(all, ({ status }) => status.observedGeneration > 0, say`status.observedGeneration`),
    inEach(
      all,
      ({ status }) => status.disruptionsAllowed <= status.currentHealthy,
      say`no more disruptions than healthy pods`,
    ),
    inEach(terms, ({ operator }) => OPERATORS.includes(operator), say`a known operator in a selector`),
  ];
}

async function staticPods({ target, view }: Scene): Promise<Notes> {
  if (target.machines.kind !== "talos") return [notMade(say`read only on Talos`)];
  const servers = (await readComponents(view)).filter(({ name }) => name === "kube-apiserver");
  return [inSome(servers, ({ version }) => version, say`a kube-apiserver pod whose image tag is a version`)];
}

/** Paceline reads the log of its own repair pod. Any other will do, and this one's is dropped unseen. */
async function log({ target: { kube }, view }: Scene): Promise<Notes> {
  const up = new Set((await view.list(nodes)).filter(isReady).map(({ metadata }) => metadata.name));
  const pod = (await view.list(pods)).find(
    (each) =>
      each.metadata.namespace === HOME_NAMESPACE &&
      isReady(each) &&
      each.status.containerStatuses.length === 1 &&
      up.has(each.spec.nodeName ?? ""),
  );
  if (!pod) return [notMade(say`no ready pod in kube-system`)];
  await podLog(kube, pod.metadata);
  return [];
}

async function journal({ target: { kube }, view }: Scene): Promise<Notes> {
  return [ok(counted((await readJournal(kube)).length, say`run`)), ...(await compareFields(view, kinds.configMaps))];
}

async function lease({ target: { kube }, view }: Scene): Promise<Notes> {
  return [ok((await readHolder(kube)) ? say`held` : say`free`), ...(await compareFields(view, leases))];
}

const plain = (kind: kinds.Kind): ReturnType<typeof listed> => listed(Words.plural(kind), kind);

export const kubernetes: Part = {
  title: say`Kubernetes`,
  checks: [
    { title: say`version`, run: version },
    { title: say`Date header`, run: clock },
    { title: say`discovery`, run: discovery },
    { title: say`paging`, run: paging },
    { title: say`selectors`, run: selectors },
    { title: say`one object`, covers: [keyOf(kinds.namespaces)], run: oneObject },
    { title: say`watch`, run: watch },
    { title: say`access review`, run: accessReview },
    listed(say`nodes`, nodes, judgeNodes),
    listed(say`pods`, pods, judgePods),
    { title: say`static pods`, run: staticPods },
    { title: say`pod log`, run: log },
    listed(say`budgets`, kinds.pdbs, judgePdbs),
    together(
      say`workloads`,
      ...[fencedKinds.deployment, fencedKinds.statefulset, kinds.daemonSets].map(plain),
      plain(autoscalers),
    ),
    together(
      say`storage`,
      listed(say`claims`, pvcs, (all) => {
        const bound = all.filter(({ status }) => status.phase === "Bound");
        return [inEach(bound, ({ spec }) => spec.volumeName, say`a bound PVC to name its volume`)];
      }),
      ...[kinds.persistentVolumes, kinds.volumeAttachments].map(plain),
      plain(storageClasses),
      plain(csiNodes),
    ),
    listed(say`events`, warnings),
    { title: say`journal`, covers: [keyOf(kinds.configMaps)], run: journal },
    { title: say`Lease`, covers: [keyOf(leases)], run: lease },
  ],
};
