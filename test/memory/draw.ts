// Draws a scenario. Each part shrinks towards its absence, so that a failure ends with only what it needs.
import fc from "fast-check";
import {
  type Aim,
  type CallKind,
  type ClusterSpec,
  type ConfigSpec,
  type Fault,
  type Flaw,
  nodeNames,
  type Scenario,
  type Wish,
  type WorkloadSpec,
} from "./scenario";

const RELEASES = ["v1.13.8", "v1.13.9", "v1.14.0"];
const WORKLOADS = ["web", "db", "queue"];

const { constantFrom: oneOf, constant } = fc;

/** There one time in `odds`. */
function sometimes<Value>(odds: number, value: fc.Arbitrary<Value>): fc.Arbitrary<Value | undefined> {
  const absent = { arbitrary: constant(undefined), weight: odds - 1 };
  return fc.oneof({ withCrossShrink: true }, absent, { arbitrary: value, weight: 1 });
}
const flag = (odds: number) => sometimes(odds, constant(true));
const record = <Value>(model: { [Key in keyof Value]: fc.Arbitrary<Value[Key]> }): fc.Arbitrary<Value> =>
  fc.record(model, { noNullPrototype: true }) as fc.Arbitrary<Value>;
const listOf = <Value>(length: number, item: fc.Arbitrary<Value | undefined>): fc.Arbitrary<Value[]> =>
  fc.tuple(...Array.from({ length }, () => item)).map((items) => items.filter((each) => each !== undefined));
const mostly = <Value>(value: fc.Arbitrary<Value>) =>
  fc.option(value, { nil: undefined, freq: 4 }) as fc.Arbitrary<Value | undefined>;

/** A place in the cluster's list of nodes, counted from its end. It becomes a name once the cluster is known. */
const node = oneOf("0", "1", "2", "3", "4");
/** Mostly the first node of the roll, since pods elsewhere are only bystanders. */
const home = fc.oneof(constant("first"), constant("first"), node);
const seconds = oneOf(1, 4, 10, 30, 60, 200);

const workload = record<Omit<WorkloadSpec, "name">>({
  kind: oneOf("Deployment", "Deployment", "Deployment", "Deployment", "StatefulSet", "StatefulSet", "DaemonSet", "Pod"),
  replicas: oneOf(1, 2, 2, 3, 3),
  budget: sometimes(
    2,
    fc.oneof(
      record({ minAvailable: oneOf(1, 1, 2), evictsUnhealthy: flag(4) }),
      record({ maxUnavailable: oneOf(1, 1, 1, 2, 0), evictsUnhealthy: flag(4) }),
    ),
  ),
  tolerates: sometimes(4, oneOf("taints", "everything")),
  prefers: mostly(home),
  requires: sometimes(12, node),
  onePerNode: flag(5),
  priority: sometimes(4, oneOf(10, 1000)),
  quota: flag(6),
  startSeconds: sometimes(3, oneOf(5, 15)),
  stopSeconds: sometimes(3, oneOf(3, 8)),
  finalizerSeconds: sometimes(10, oneOf(3, 10, 100_000)),
  flaps: flag(10),
  fenced: flag(5),
  declared: flag(6),
});

const flaw = sometimes(
  5,
  oneOf<Flaw>("unhealthy service", "never Ready", "boot never finishes", "cannot attach", "installer fails"),
);

const cluster = record({
  controlPlanes: oneOf(1, 3, 3, 3, 2, 4, 5),
  workers: oneOf(1, 2, 2, 0, 3),
  tainted: listOf(2, sometimes(4, node)),
  workloads: listOf(3, mostly(workload)),
  grub: flag(6),
  staleDefault: sometimes(20, oneOf(...RELEASES)),
  staged: sometimes(20, oneOf(...RELEASES)),
  flaws: record(Object.fromEntries(RELEASES.map((release) => [release, flaw]))),
  bootSeconds: sometimes(3, oneOf(8, 20)),
  failoverSeconds: sometimes(2, oneOf(3, 30, 50)),
  velero: sometimes(10, home),
  storage: flag(4),
});

const manner = { abandoned: flag(2), outsideWindow: flag(15) };
const upgrade = record<Wish>({ operation: constant("upgrade"), version: oneOf(...RELEASES), ...manner });
const other = (...operations: Wish["operation"][]) => record<Wish>({ operation: oneOf(...operations), ...manner });
const wishes = fc
  .tuple(
    fc.oneof({ arbitrary: upgrade, weight: 3 }, { arbitrary: other("reboot", "reboot", "defrag"), weight: 1 }),
    sometimes(4, fc.oneof({ arbitrary: upgrade, weight: 3 }, { arbitrary: other("reboot", "defrag"), weight: 1 })),
    sometimes(4, other("rollback")),
  )
  .map((all) => all.filter((wish) => wish !== undefined));

const CHANGES: CallKind[] = ["cordon", "evict", "install", "reboot", "uncordon"];
const RARER: CallKind[] = [
  "write lease",
  "taint",
  "scale",
  "pull",
  "snapshot",
  "forfeit",
  "defragment",
  "trial volume",
];
const aim = record<Aim>({
  from: oneOf<Aim["from"]>(...CHANGES, ...CHANGES, ...CHANGES, ...RARER, "update", "update", "fault", "fault", "fault"),
  nth: sometimes(4, oneOf(1, 1, 2)),
  call: sometimes(2, oneOf<CallKind>("read lease", "write lease", "journal", "ask", "version", "read")),
  skip: sometimes(2, fc.oneof(fc.nat(3), fc.nat(12), fc.nat(80))),
  side: oneOf("before", "after"),
});

const fault = fc.oneof(
  ...[
    record({ kind: oneOf("call fails", "call is slow"), seconds: oneOf(0, 1, 4, 10, 30, 100), at: aim }),
    record({ kind: oneOf("API is down", "Lease is taken", "backup runs"), seconds, at: aim }),
    record({ kind: oneOf("node dies", "node dies", "member dies"), seconds, node: mostly(node), at: aim }),
    record({ kind: oneOf("operator cordons", "bare pod runs"), seconds, node: sometimes(2, node), at: aim }),
    fc.oneof(
      record({ kind: constant("operator uncordons"), cordonsAgainAfter: mostly(oneOf(1, 3, 30)), at: aim }),
      record({ kind: constant("operator scales"), workload: oneOf(...WORKLOADS), replicas: oneOf(1, 2, 4), at: aim }),
      record({ kind: constant("operator restarts"), workload: oneOf(...WORKLOADS), at: aim }),
    ),
    record({ kind: constant("journal is deleted"), entries: oneOf("all", "run", "node"), at: aim }),
    record({ kind: oneOf("process is killed", "process is killed", "Ctrl-C"), at: aim }),
    record({
      kind: constant("process is suspended"),
      seconds,
      meanwhile: sometimes(2, oneOf("same stack", "other stack")),
      at: aim,
    }),
    record({
      kind: oneOf(
        "window closes",
        "window closes",
        "second stack runs",
        "Lease is deleted",
        "machine config is edited",
        "images are collected",
      ),
      at: aim,
    }),
  ].map((each) => each as fc.Arbitrary<Fault>),
);

const parts = record({
  cluster,
  // A roll of every node is as likely to go wrong at its first two, and costs far more.
  nodes: fc.tuple(node, sometimes(4, node)),
  everyNode: flag(30),
  acceptsControlPlaneOutage: mostly(constant(true)),
  wishes,
  faults: listOf(3, mostly(fault)),
  delays: fc.array(fc.nat(40), { maxLength: 7 }),
});

const config = record<ConfigSpec>({
  sysctl: mostly(oneOf(1, 2)),
  file: sometimes(2, oneOf(1, 2)),
  cutsOff: flag(8),
  newKind: flag(5),
});
const ofConfigs = fc.oneof(
  record<Wish>({ operation: constant("config"), config, ...manner }),
  record<Wish>({ operation: constant("converge"), version: oneOf(...RELEASES), config, ...manner }),
);
const configWishes = fc
  .tuple(ofConfigs, sometimes(4, ofConfigs), sometimes(3, other("rollback")))
  .map((all) => all.filter((wish) => wish !== undefined));

export const scenarios: fc.Arbitrary<Scenario> = fc.noBias(parts).map(completed);

/** The same clusters and faults, under `config` and `converge`. Half of the faults are aimed at an apply. */
export const configScenarios: fc.Arbitrary<Scenario> = fc
  .noBias(
    fc.tuple(
      parts,
      configWishes,
      fc.array(sometimes(2, oneOf<CallKind>("try", "try", "confirm", "stage")), { minLength: 3, maxLength: 3 }),
    ),
  )
  .map(([drawn, wishes, aims]) => {
    const faults = drawn.faults.map((fault, index) => ({
      ...fault,
      at: { ...fault.at, from: aims[index] ?? fault.at.from },
    }));
    return completed({ ...drawn, wishes, faults });
  });

/** A node is shut down, other work is tried while it is off, and it is switched on. kured runs throughout. */
export const shutdownScenarios: fc.Arbitrary<Scenario> = fc
  .noBias(
    fc.tuple(
      parts,
      other("shutdown"),
      sometimes(2, fc.oneof(upgrade, other("reboot", "shutdown", "defrag"))),
      fc.oneof(upgrade, other("reboot", "shutdown", "shutdown", "defrag")),
    ),
  )
  .map(([drawn, shutdown, meanwhile, last]) => {
    const wishes = [shutdown, ...(meanwhile ? [meanwhile] : []), { ...last, switchesOn: true }];
    const scenario = completed({ ...drawn, cluster: { ...drawn.cluster, kured: true }, everyNode: undefined, wishes });
    for (const wish of scenario.wishes) if (wish.operation === "shutdown") wish.nodes = scenario.nodes!.slice(0, 1);
    return scenario;
  });

function completed({ everyNode, ...drawn }: typeof parts extends fc.Arbitrary<infer Parts> ? Parts : never): Scenario {
  const names = nodeNames(drawn.cluster).reverse();
  const nameOf = (place?: string): string | undefined =>
    place && names[Number(place === "first" ? drawn.nodes[0] : place) % names.length];
  const namesOf = (places: (string | undefined)[]) => [...new Set(places.flatMap((place) => nameOf(place) ?? []))];
  const workloads = drawn.cluster.workloads.map(({ prefers, requires, ...spec }, index): WorkloadSpec => {
    const scales = spec.kind === "Deployment" || spec.kind === "StatefulSet";
    const hasOutage = spec.kind === "Pod" || (scales && (spec.budget || spec.tolerates === "everything"));
    const declared = hasOutage ? spec.declared : undefined;
    const placed = { name: WORKLOADS[index]!, ...spec, declared, prefers: nameOf(prefers), requires: nameOf(requires) };
    return scales ? placed : { ...placed, replicas: 1, budget: undefined, fenced: undefined };
  });
  const { tainted, staged, staleDefault, grub, velero } = drawn.cluster;
  const cluster: ClusterSpec = {
    ...drawn.cluster,
    workloads,
    tainted: namesOf(tainted),
    velero: nameOf(drawn.faults.some(({ kind }) => kind === "backup runs") ? "first" : velero),
    staleDefault: staged ? undefined : staleDefault,
    // GRUB does not say what it will boot, so nothing can tell that someone has staged an image.
    staged: grub ? undefined : staged,
  };
  const scenario = { ...drawn, cluster, nodes: everyNode ? undefined : namesOf(drawn.nodes) };
  const faults = drawn.faults.map((fault) => ({
    ...fault,
    node: "node" in fault ? nameOf(fault.node) : undefined,
    at: { ...fault.at, from: reachable(fault.at.from, scenario) },
  }));
  // As JSON, which drops all that is absent.
  return JSON.parse(JSON.stringify({ ...scenario, faults }));
}

/** A fault aimed at a call that this scenario never makes would be wasted. */
function reachable(landmark: Aim["from"], { cluster, wishes }: Scenario): Aim["from"] {
  const does = (operation: string): boolean => wishes.some((wish) => wish.operation === operation);
  if (wishes.every(({ operation }) => operation === "defrag"))
    return CHANGES.includes(landmark as CallKind) ? "defragment" : landmark;
  if (landmark === "defragment" && !does("defrag")) return "write lease";
  if (landmark === "scale" && !cluster.workloads?.some(({ fenced }) => fenced)) return "cordon";
  if (landmark === "trial volume" && !cluster.storage) return "uncordon";
  return ["install", "pull", "snapshot"].includes(landmark) && !does("upgrade") && !does("converge")
    ? "cordon"
    : landmark;
}
