import { createHash } from "node:crypto";
import type { Finding } from "../gates/gate";
import type { StoreReport } from "../gates/stores";
import type { RunRecord } from "./record";
import type { Settings } from "./settings";
import type { Work } from "./step";

export interface WorkDigest {
  digest: string;
  /** One for each piece of work, so that the rest of an approved run can be recognised. */
  items: string[];
}

/** Starts with a letter, so that no YAML or JSON reader takes it for a number. */
function short(value: unknown): string {
  const hex = createHash("sha256").update(JSON.stringify(value)).digest("hex");
  return hex.replace(/^\d+/, "").slice(0, 12);
}

export function digestOf(settings: Settings, due: Work[], reports: StoreReport[]): WorkDigest {
  const { operation, request, rebootMode, outages, exceptions } = settings;
  const migrations = reports.flatMap(({ node, store, migration }) =>
    [...(migration?.edits.map(({ key }) => key) ?? []), ...(migration?.setAside ? [migration.setAside] : [])].map(
      (key) => ({ node, store, key }),
    ),
  );
  const items = [
    ...due.map(({ node, target }) => short([operation, request, rebootMode, node, target?.version, target?.image])),
    ...exceptions.map(short),
    short(outages),
    // A drain moves volumes, and their records with them, so in a resumed run the same line may be on another node.
    ...migrations.map(({ store, key }) => short([store, key])),
  ];
  const distinct = (list: string[]): string[] => [...new Set(list)].sort();
  return { digest: short([distinct(items), distinct(migrations.map(short))]), items: distinct(items) };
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
  const isRest = begun?.status !== "succeeded" && work.items.every((item) => begun?.approval?.items.includes(item));
  if (begun && isRest) return { approval: begun.approval, findings: [] };
  const found = `the work has the digest ${work.digest}, but ${approve} was approved`;
  return {
    findings: [
      { verdict: "block", found, fix: `Review the plan, then: pulumi config set paceline:approve ${work.digest}` },
    ],
  };
}
