// The Kubernetes API: lists, watches, conditional writes, graceful deletion and eviction.
import { SECOND } from "../clock";
import type { Call } from "../network";
import type { CallKind } from "../scenario";
import { budgetOf, deletePod, setCordon } from "./kubectl";
import { type Change, isReady, type Item, keyOf, type Kinds, type Node, type Plural, type Pod } from "./store";
import type { World } from "./world";

const PATH = /^\/apis?\/(?:([^/]+)\/)?v\d\w*(?:\/namespaces\/([^/]+)(?=\/))?\/([^/]+)(?:\/([^/]+))?(?:\/(\w+))?$/;
const BUILT_IN = /^(|apps|policy|autoscaling|.*\.k8s\.io)$/;

type Fields = Record<string, unknown>;
type Preconditions = { preconditions?: { uid?: string; resourceVersion?: string } };

interface Route {
  group: string;
  namespace?: string;
  plural: string;
  name?: string;
  subresource?: string;
  query: URLSearchParams;
}

export interface Request extends Route {
  method: string;
  body: Partial<Item> & Preconditions & { spec?: Fields; deleteOptions?: Preconditions };
}

export interface Reply {
  status: number;
  body: string;
}

export function routeOf(url: string): Route {
  const [path = "", query] = url.split("?");
  const [, group = "", namespace, plural = path, name, subresource] = PATH.exec(path) ?? [];
  return { group, namespace, plural, name, subresource, query: new URLSearchParams(query) };
}

export function classify({ method, plural, name, query, body }: Request): { kind: CallKind; node?: string } {
  if (plural === "leases") return { kind: method === "GET" ? "read lease" : "write lease" };
  if (method === "GET" || query.has("dryRun") || plural.endsWith("reviews")) return { kind: "read" };
  if (plural === "nodes" && body.spec?.taints) return { kind: "taint", node: name };
  if (plural === "nodes") return { kind: body.spec?.unschedulable ? "cordon" : "uncordon", node: name };
  if (plural === "events") return { kind: "event" };
  if (plural === "configmaps") return { kind: "journal" };
  if (plural === "pods" && name && !name.startsWith("paceline-")) return { kind: "evict" };
  return { kind: plural === "deployments" || plural === "statefulsets" ? "scale" : "trial volume" };
}

const ok = (body: string): Reply => ({ status: 200, body });
const refuse = (status: number, message: string, causes: string[] = [], reason?: string): Reply => ({
  status,
  body: JSON.stringify({ message, reason, details: { causes: causes.map((message) => ({ message })) } }),
});
const CONFLICT = refuse(409, "the object has been modified; please apply your changes to the latest version");
const NOT_FOUND = refuse(404, "not found");

export function serve(world: World, request: Request, call: Call): Reply {
  const { store } = world;
  const { method, group, namespace, name, body } = request;
  const plural = request.plural as Plural;
  if (request.plural === "/version") return ok('{"gitVersion":"v1.35.2"}');
  if (request.plural === "selfsubjectaccessreviews") return ok('{"status":{"allowed":true}}');
  if (request.plural === "/apis") {
    const served = ["apps/v1", "policy/v1", "storage.k8s.io/v1", ...(world.spec.velero ? ["velero.io/v1"] : [])];
    return ok(JSON.stringify({ groups: served.map((groupVersion) => ({ versions: [{ groupVersion }] })) }));
  }
  if (request.plural.startsWith("/")) return NOT_FOUND;
  if (!BUILT_IN.test(group) && !(group === "velero.io" && world.spec.velero)) return NOT_FOUND;
  if (!name && method === "POST") return create(world, plural, request, call);
  if (!name) {
    const items = store.list(plural).filter(selector(request));
    const json = items.map((item) => store.jsonOf(item)).join();
    return ok(`{"metadata":{"resourceVersion":"${store.version}"},"items":[${json}]}`);
  }

  const item = store.get(plural, keyOf({ namespace, name }));
  if (!item) return NOT_FOUND;
  if (method === "GET") return ok(store.jsonOf(item));
  const { uid = item.metadata.uid, resourceVersion = body.metadata?.resourceVersion } =
    (body.deleteOptions ?? body).preconditions ?? {};
  if (uid !== item.metadata.uid || (resourceVersion && resourceVersion !== item.metadata.resourceVersion))
    return CONFLICT;
  if (request.subresource === "eviction") return evict(world, item as Pod, call, request.query.has("dryRun"));

  world.onBehalfOf(call, { plural, item, body }, () => {
    if (method === "PATCH") patch(world, plural, item, body);
    else if (plural === "pods") deletePod(world, item as Pod);
    else store.remove(plural, item);
  });
  return ok(store.jsonOf(item));
}

function create(world: World, plural: Plural, { body, query }: Request, call: Call): Reply {
  const item = { ...(plural === "pods" && { status: { phase: "Pending" } }), ...body } as Kinds[Plural];
  if (world.store.get(plural, keyOf(item.metadata))) return refuse(409, "already exists", [], "AlreadyExists");
  item.metadata.creationTimestamp = world.timestamp();
  if (!query.has("dryRun")) world.onBehalfOf(call, { plural, item, body }, () => world.store.save(plural, item));
  return ok(world.store.jsonOf(item));
}

function patch(world: World, plural: Plural, item: Kinds[Plural], body: Request["body"]): void {
  const { metadata } = item;
  if (plural === "nodes" && body.spec?.unschedulable !== undefined)
    setCordon(world, item as Node, body.spec.unschedulable ? "product" : undefined, body.metadata?.annotations);
  const specBefore = JSON.stringify(Reflect.get(item, "spec"));
  merge(item as unknown as Fields, body);
  if (metadata.generation && specBefore !== JSON.stringify(Reflect.get(item, "spec"))) metadata.generation++;
  world.store.save(plural, item);
}

/** RFC 7386. */
function merge(target: Fields, changes: object): Fields {
  for (const [key, value] of Object.entries(changes)) {
    if (value === null) delete target[key];
    else if (typeof value !== "object" || Array.isArray(value)) target[key] = value;
    else target[key] = merge((target[key] ?? {}) as Fields, value);
  }
  return target;
}

/** It goes by the budget's status, however stale that is. */
function evict(world: World, pod: Pod, call: Call, isDryRun: boolean): Reply {
  const budget = pod.status.phase === "Running" && !pod.metadata.deletionTimestamp && budgetOf(world, pod);
  let isCounted = false;
  if (budget) {
    const { currentHealthy, desiredHealthy, disruptionsAllowed } = budget.status;
    const isMet = currentHealthy >= desiredHealthy && desiredHealthy > 0;
    isCounted = isReady(pod) || !(isMet || budget.spec.unhealthyPodEvictionPolicy === "AlwaysAllow");
    if (isCounted && disruptionsAllowed <= 0) {
      const cause = `The disruption budget ${budget.metadata.name} needs ${desiredHealthy} healthy pods and has ${currentHealthy} currently`;
      return refuse(429, "Cannot evict pod as it would violate the pod's disruption budget.", [cause]);
    }
  }
  if (isDryRun) return ok("{}");
  world.onBehalfOf(call, { plural: "pods", item: pod, body: {} }, () => {
    if (budget && isCounted) {
      budget.status.disruptionsAllowed--;
      world.store.save("poddisruptionbudgets", budget);
    }
    deletePod(world, pod);
  });
  return ok("{}");
}

function selector({ namespace, query }: Route): (item: Item) => boolean {
  const labels = (query.get("labelSelector")?.split(",") ?? []).map((term) => term.split("="));
  const node = /^spec\.nodeName=(.*)/.exec(query.get("fieldSelector") ?? "")?.[1];
  return (item) =>
    (!namespace || item.metadata.namespace === namespace) &&
    (!node || (item as Pod).spec.nodeName === node) &&
    labels.every(([key = "", value]) => {
      const actual = item.metadata.labels?.[key];
      return actual !== undefined && (value ?? actual) === actual;
    });
}

/** Sends each event as a line, and nothing for the end. Gives the way to stop it. */
export function watch(world: World, request: Request, send: (line?: string) => void): () => void {
  const { store, clock } = world;
  const selects = selector(request);
  const watcher = ({ plural, type, item, json }: Change): void => {
    if (plural === request.plural && selects(item)) send(`{"type":"${type}","object":${json}}\n`);
  };
  const stop = (): void => {
    if (store.watchers.delete(watcher)) send();
    world.onApiLoss.delete(stop);
  };
  store.changes.slice(Number(request.query.get("resourceVersion"))).forEach(watcher);
  store.watchers.add(watcher);
  world.onApiLoss.add(stop);
  clock.after(Number(request.query.get("timeoutSeconds")) * SECOND, stop);
  return stop;
}
