// Watches from the lab's side, and records what a roll must never cause.
import { z } from "zod";
import { listOf } from "../../cluster/util/schemas";
import type { ApiCall } from "./cluster/front";
import { keyOf, LAB_MANAGER } from "./cluster/kube";
import { isReady, selects } from "./cluster/watch";
import type { Budget, LabContext, Node, Pod } from "./context";
import type { Machine } from "./node/machine";

const names = listOf(z.coerce.string().trim()).catch([]);
export { names as declaredNames };

/** What cannot be read declares nothing. */
export const declaredOutages = z.preprocess(
  (value) => (typeof value === "object" && value !== null && !Array.isArray(value) ? value : {}),
  z.object({ controlPlane: z.boolean().catch(false), volumes: names, budgets: names, pods: names, workloads: names }),
);

export type Outages = z.output<typeof declaredOutages>;

export interface LabEvent {
  /** Milliseconds since 1970. */
  time: number;
  kind: string;
  text: string;
  node?: string;
}

export interface Report {
  violations: string[];
  changes: number;
  nodes: Record<string, { version: string; installs: number; reboots: number; cordoned: boolean }>;
}

interface Breach {
  budget: Budget;
  text: string;
}

export class Referee {
  readonly history: LabEvent[] = [];
  /** Each may excuse a budget for a reason of its own: Longhorn's stand for volumes whose outage can be declared. */
  readonly budgetExcuses: ((budget: Budget) => boolean)[] = [];
  /** The UIDs of the budgets that their simulated owner has set out to delete. */
  readonly liftedBudgets = new Set<string>();
  private readonly violations: string[] = [];
  private changes = 0;
  /** The nodes that a client has cordoned. */
  private readonly cordons = new Set<string>();
  /** Powered off or removed by a client, and not back yet. */
  private readonly away = new Set<string>();
  private out: string[] = [];

  constructor(
    private readonly lab: LabContext,
    /** Read at each judgement, since a command may change the config. */
    readonly outages: () => Outages,
    private readonly parked: () => string[],
  ) {}

  start(): void {
    this.lab.nodes.on((node, isDeleted) => this.seeNode(node, isDeleted));
    const verdicts = new WeakMap<ApiCall, () => void>();
    this.lab.api.on("call", (call) => {
      if (!call.isChange) return;
      this.countChange(`${call.method} ${call.path}`);
      verdicts.set(call, this.beforeCall(call.method, call.path));
    });
    this.lab.api.on("answer", (call) => call.status! < 300 && verdicts.get(call)?.());
  }

  note(kind: string, text: string, node?: string): void {
    this.history.push({ time: Date.now(), kind, text, node });
  }

  violation(text: string): void {
    this.violations.push(text);
    this.note("violation", text);
  }

  countChange(call: string, node?: string): void {
    this.changes++;
    this.note("change", call, node);
  }

  report(): Report {
    const nodes = this.lab.hosts.map(({ name, system, installs, reboots }) => {
      const cordoned = this.lab.nodes.get(name)?.spec?.unschedulable ?? false;
      return [name, { version: system.version, installs, reboots, cordoned }] as const;
    });
    return { violations: [...this.violations], changes: this.changes, nodes: Object.fromEntries(nodes) };
  }

  /** Judges a deletion or an eviction. Call what this returns if the call succeeds. */
  beforeCall(method: string, path: string): () => void {
    const [, namespace, name, eviction] =
      /^\/api\/v1\/namespaces\/([^/]+)\/pods\/([^/?]+)(\/eviction)?(\?|$)/.exec(path) ?? [];
    const pod = method === (eviction ? "POST" : "DELETE") ? this.lab.pods.get(`${namespace}/${name}`) : undefined;
    const breaches = pod ? this.breaches([pod]) : [];
    return () => {
      // The API server judges an eviction a moment after it has passed here, and the watch of budgets lags.
      const stands = ({ budget }: Breach) => !eviction || !this.liftedBudgets.has(budget.metadata.uid);
      for (const { text } of breaches.filter(stands)) this.violation(text);
    };
  }

  /** Judges a power-off that a client caused, while the node still runs. */
  async beforePowerOff(host: Machine): Promise<void> {
    if (!host.joined) return;
    this.note("reboot", `${host.name} was taken down`, host.name);
    const [node, losesQuorum] = await Promise.all([
      this.lab.kube.call<Node>("GET", `/api/v1/nodes/${host.name}`, undefined, { timeout: 2000 }),
      this.lab.etcd.isNeededForQuorum(host.name),
    ]);
    if (losesQuorum && !this.outages().controlPlane) this.violation(`etcd lost quorum when ${host.name} went down`);
    if (node.status !== 404) this.judgeDrain(host, node.status === 200 ? node.body : this.lab.nodes.get(host.name));
    this.away.add(host.name);
    this.judgeOut();
  }

  private judgeDrain({ name }: Machine, node?: Node): void {
    const present = this.lab.containers.runningOn(name).map(({ pod }) => pod);
    const left = present.filter((pod) => isDrainable(pod) && !this.isExcused(pod));
    if (left.length > 0)
      this.violation(`${name} rebooted undrained: it still ran ${left.map(keyOf).sort().join(", ")}`);
    else if (!node?.spec?.unschedulable) this.violation(`${name} rebooted undrained: it was not cordoned`);
    for (const { text } of this.breaches(left)) this.violation(text);
  }

  /** By the pods that really serve. A budget's own count lags, and takes a dead node's pods for Ready. */
  private breaches(pods: Pod[]): Breach[] {
    const serving = this.lab.containers.serving();
    const removed = new Set(pods.filter((pod) => !this.isExcused(pod)).map(({ metadata }) => metadata.uid));
    return this.lab.budgets.all().flatMap((budget) => {
      const covered = serving.filter((pod) => covers(budget, pod));
      // A budget that its controller has not worked out allows nothing.
      const isKnown = budget.status?.conditions?.some(({ reason }) => reason !== "SyncFailed");
      const spare = isKnown ? Math.max(0, covered.length - budget.status!.desiredHealthy) : 0;
      const beyond = covered.filter(({ metadata }) => removed.has(metadata.uid)).slice(spare);
      return beyond.map((pod) => ({
        budget,
        text: `pod ${keyOf(pod)} was removed against its budget ${keyOf(budget)}`,
      }));
    });
  }

  private isExcused(pod: Pod): boolean {
    const { pods, budgets, workloads } = this.outages();
    if (workloads.includes(workloadOf(pod))) return true;
    const isWaived = (budget: Budget) =>
      budgets.includes(keyOf(budget)) || this.budgetExcuses.some((excuse) => excuse(budget));
    return (
      pods.includes(keyOf(pod)) || this.lab.budgets.all().some((budget) => covers(budget, pod) && isWaived(budget))
    );
  }

  private seeNode(node: Node, isDeleted: boolean): void {
    const { name } = node.metadata;
    const host = this.lab.hosts.find((candidate) => candidate.name === name);
    if (!host) return;
    if (isDeleted || !isCordonedByClient(node)) {
      if (this.cordons.delete(name) && !isDeleted) this.note("uncordon", `${name} was uncordoned`, name);
    } else if (!this.cordons.has(name) && !host.hasFailed) {
      this.cordons.add(name);
      this.note("cordon", `${name} was cordoned`, name);
    }
    // Deleting a dead node's object ends the matter. Deleting a live one's takes it out until it joins again.
    if (isDeleted && host.up && host.joined) this.away.add(name);
    else if (isDeleted && !host.up) this.away.delete(name);
    else if (!isDeleted && isBack(host, node)) this.away.delete(name);
    this.judgeOut();
  }

  private judgeOut(): void {
    const taken = [...new Set([...this.cordons, ...this.away])].sort();
    // The config may declare that the cluster goes on without a node that is off.
    const isGivenUp = (name: string) => !this.lab.host(name).up && this.parked().includes(name);
    const out = taken.length > 1 ? taken.filter((name) => !isGivenUp(name)) : taken;
    if (out.length > 1 && out.some((name) => !this.out.includes(name)))
      this.violation(`two nodes were out at once: ${out.join(", ")}`);
    this.out = out;
  }
}

/** One whose boot has not finished may yet reboot by itself. */
function isBack(host: Machine, node: Node): boolean {
  return host.up && !host.stalled.includes("boot") && isReady(node) && node.status?.nodeInfo?.bootID === host.bootId;
}

/** `namespace/name` of the pod's controller, or of the Deployment behind it. */
export function workloadOf({ metadata: { namespace, labels, ownerReferences } }: Pod): string {
  const owner = ownerReferences?.find(({ controller }) => controller)?.name ?? "";
  return `${namespace}/${owner.replace(new RegExp(`-${labels?.["pod-template-hash"]}$`), "")}`;
}

function isCordonedByClient(node: Node): boolean {
  const setters = node.metadata.managedFields?.filter(({ fieldsV1 }) =>
    JSON.stringify(fieldsV1).includes('"f:unschedulable"'),
  );
  return Boolean(node.spec?.unschedulable) && !setters?.some(({ manager }) => manager === LAB_MANAGER);
}

function isDrainable({ metadata }: Pod): boolean {
  return !metadata.ownerReferences?.some(({ kind }) => kind === "DaemonSet" || kind === "Node");
}

function covers(budget: Budget, pod: Pod): boolean {
  return budget.metadata.namespace === pod.metadata.namespace && selects(budget.spec?.selector, pod.metadata.labels);
}
