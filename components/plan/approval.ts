import { createHash } from "node:crypto";
import { sep } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { projectFolder } from "../../cluster/util/paths";
import type { Finding } from "../../gates/framework/gate";
import type { StoreReport } from "../../gates/stores/common/store";
import { sameCommand } from "../framework/once";
import { settings as schema } from "../config/schema";
import type { Settings } from "../framework/settings";
import type { Work } from "../framework/step";
import type { RunRecord } from "../record/schema";

export interface WorkDigest {
  digest: string;
  /** One for each piece of work, so that the rest of an approved run can be recognised. */
  items: string[];
  safeguards: string;
}

/** Each is in the work's items, only chooses among the work, or loosens nothing. A key that is not here is covered. */
const NOT_SAFEGUARDS: (keyof Settings)[] = [
  ...(["operation", "request", "rebootMode", "outages", "exceptions", "approve"] as const),
  ...(["version", "nodes", "confirm", "role", "maxNodes", "onlyIfPending", "windows", "timeouts"] as const),
  ...(["kubeconfig", "talosconfig", "snapshots", "keepSnapshots", "namespace", "footprint"] as const),
  ...(["monitoring", "webhook", "taintPendingNodes"] as const),
];

/** Of `openbao`, only these choose the pods that its gate guards. The rest holds secrets, or says how to connect. */
const OPENBAO_SAFEGUARDS = ["openbao.namespace", "openbao.appName"];

/** The settings that differ from their defaults, by path. */
function changedSafeguards(settings: Settings): [string, unknown][] {
  const differences = (path: string, value: unknown, usual: unknown): [string, unknown][] => {
    if (isDeepStrictEqual(value, usual)) return [];
    if (typeof value !== "object" || value === null || Array.isArray(value)) return [[path, value]];
    return Object.entries(value).flatMap(([key, inner]) =>
      differences(`${path}.${key}`, inner, (usual as Record<string, unknown> | undefined)?.[key]),
    );
  };
  const defaults = schema.parse({});
  const keys = Object.keys(schema.shape) as (keyof Settings)[];
  return keys
    .filter((key) => !NOT_SAFEGUARDS.includes(key))
    .flatMap((key) => differences(key, settings[key], defaults[key]))
    .filter(([path]) => !path.startsWith("openbao.") || OPENBAO_SAFEGUARDS.includes(path))
    .sort(([a], [b]) => a.localeCompare(b, "en"));
}

/** So that a project which moves, as from a laptop to CI, keeps its digest. */
function portable(_key: string, value: unknown): unknown {
  const folder = `${projectFolder()}${sep}`;
  return typeof value === "string" && value.startsWith(folder) ? value.slice(folder.length) : value;
}

export function changedSafeguardNames(settings: Settings): string[] {
  return changedSafeguards(settings).map(([path]) => path);
}

/** Starts with a letter, so that no YAML or JSON reader takes it for a number. */
function short(value: unknown): string {
  const hex = createHash("sha256").update(JSON.stringify(value)).digest("hex");
  return hex.replace(/^\d+/, "").slice(0, 12);
}

const distinct = (list: string[]): string[] => [...new Set(list)].sort();

export function digestOf(settings: Settings, due: Work[], reports: StoreReport[]): WorkDigest {
  const { operation, request, rebootMode, outages, exceptions } = settings;
  const migrations = reports.flatMap(({ node, store, migration }) =>
    [...(migration?.edits.map(({ key }) => key) ?? []), ...(migration?.setAside ? [migration.setAside] : [])].map(
      (key) => ({ node, store, key }),
    ),
  );
  const items = [
    ...due.flatMap(({ node, target, config, staysUp }) => [
      ...(staysUp ? [] : [short([operation, request, rebootMode, node, target?.version, target?.image])]),
      // Apart, since in a converge it may come with any hop.
      ...(config?.wanted ? [short([node, config.wanted.digest])] : []),
    ]),
    ...exceptions.map(short),
    // Without the key that came later, an unchanged config keeps its digest.
    short({ ...outages, workloads: outages.workloads.length > 0 ? outages.workloads : undefined }),
    // A drain moves volumes, and their records with them, so in a resumed run the same line may be on another node.
    ...migrations.map(({ store, key }) => short([store, key])),
  ];
  const changed = changedSafeguards(settings);
  const safeguards = short(JSON.stringify(changed, portable));
  const whole = [distinct(items), distinct(migrations.map(short)), ...(changed.length > 0 ? [safeguards] : [])];
  return { digest: short(whole), items: distinct(items), safeguards };
}

/** Of all the hops of a converge. `settings` are the user's own. */
export function digestOfPath(settings: Settings, hops: WorkDigest[]): WorkDigest {
  const { safeguards } = digestOf(settings, [], []);
  const items = hops.map((hop) => hop.items);
  return { digest: short([items, safeguards]), items: distinct(items.flat()), safeguards };
}

/** The approval that the run goes ahead under, or the reason why it may not. */
export function checkApproval(
  approve: string | undefined,
  work: WorkDigest,
  history: RunRecord[],
): { approval?: RunRecord["approval"]; findings: Finding[] } {
  if (approve === undefined) return { findings: [] };
  if (approve === work.digest) return { approval: work, findings: [] };
  const begun = history.findLast((run) => run.approval?.digest === approve);
  const { path = [], hop } = begun?.converge ?? {};
  const isOver = begun?.status === "succeeded" && (hop === path.at(-1) || begun !== history.at(-1));
  const isRest = !isOver && work.items.every((item) => begun?.approval?.items.includes(item));
  // A run that the first release approved has no record of its safeguards.
  const isAsSafe = (begun?.approval?.safeguards ?? work.safeguards) === work.safeguards;
  if (begun && isRest && isAsSafe) return { approval: begun.approval, findings: [] };
  const found = `the work has the digest ${work.digest}, but ${approve} was approved`;
  return {
    findings: [{ verdict: "block", found, fix: `Review the plan, then: ${sameCommand({ approve: work.digest })}` }],
  };
}
