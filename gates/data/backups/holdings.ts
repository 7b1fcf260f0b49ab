// Which data Velero's recent backups hold. `Completed` alone says only that the manifests were saved.
import { z } from "zod";
import { type ItemOf, kind, type KubeObject, nameOf } from "../../../cluster/kube/kinds";
import { formatDuration, listSome } from "../../../cluster/values";
import {
  type Backup,
  CLAIM_NAME_ANNOTATION,
  CLAIM_UID_LABEL,
  dataUploads,
  podVolumeBackups,
  type StorageLocation,
  storageLocations,
} from "../../../cluster/velero";
import { type Finding, holdUp, type Turn } from "../../gate";
import type { Look } from "../../look";
import type { Options } from "./options";

const DEFAULT_MAX_AGE_MS = 24 * 3_600_000;
/** A backup must outlast the work on one node. It is judged again before the next. */
const MUST_LAST_MS = 3_600_000;

const claims = kind("v1", "persistentvolumeclaims", {
  status: z.object({ phase: z.string().optional() }).prefault({}),
});

interface Copy {
  /** Both as namespace/name. */
  backup: string;
  claim: string;
  claimUid?: string;
}

export interface Holdings {
  claims: ItemOf<typeof claims>[];
  locations: StorageLocation[];
  copies: Copy[];
}

export async function readHoldings(look: Look): Promise<Holdings> {
  const [allClaims, locations, uploads = [], files = []] = await Promise.all([
    look.list(claims),
    look.list(storageLocations),
    look.listIfServed(dataUploads),
    look.listIfServed(podVolumeBackups),
  ]);
  const copyOf = ({ metadata, status }: KubeObject & { status: { phase: string } }, claim: string): Copy[] => {
    const owner = metadata.ownerReferences.find((reference) => reference.kind === "Backup");
    if (!owner || status.phase !== "Completed") return [];
    return [{ backup: `${metadata.namespace}/${owner.name}`, claim, claimUid: metadata.labels[CLAIM_UID_LABEL] }];
  };
  const copies = [
    ...uploads.flatMap((item) => copyOf(item, `${item.spec.sourceNamespace}/${item.spec.sourcePVC}`)),
    ...files.flatMap((item) =>
      copyOf(item, `${item.spec.pod.namespace}/${item.metadata.annotations[CLAIM_NAME_ANNOTATION] ?? ""}`),
    ),
  ];
  return { claims: allClaims, locations, copies };
}

/** Not its creation: a backup synced from the bucket is created anew. */
export function startOf({ status }: { status: { startTimestamp?: string | null } }): number {
  return Date.parse(status.startTimestamp ?? "") || 0;
}

export function judgeHoldings(backups: Backup[], holdings: Holdings, turn: Turn, options: Options): Finding[] {
  const maxAge = options.maxAge ?? DEFAULT_MAX_AGE_MS;
  const flawOf = (backup: Backup): string | undefined => flaw(backup, holdings.locations, turn.now.getTime(), maxAge);
  const newestFirst = backups.toSorted((a, b) => startOf(b) - startOf(a));
  const good = newestFirst.filter((backup) => !flawOf(backup));
  if (!good[0]) {
    const latest = newestFirst[0] ? `: the latest, ${nameOf(newestFirst[0])}, ${flawOf(newestFirst[0])}` : "";
    const found = `no usable Velero backup began in the last ${formatDuration(maxAge)}${latest}`;
    return [{ verdict: holdUp(turn), found, fix: "Take one with `velero backup create NAME --wait`." }];
  }

  const goodNames = new Set(good.map(nameOf));
  const held = new Set(
    holdings.copies.filter(({ backup }) => goodNames.has(backup)).map(({ claim, claimUid }) => claimUid ?? claim),
  );
  const missing = holdings.claims.filter(
    (claim) => needsBackup(claim, options) && !held.has(claim.metadata.uid) && !held.has(nameOf(claim)),
  );
  const lastStart = startOf(good[0]);
  // Controllers make short-lived claims all the time, and no backup could hold one made since.
  const isNew = ({ metadata }: KubeObject): boolean => Date.parse(metadata.creationTimestamp ?? "") > lastStart;
  const [made, left] = [missing.filter(isNew), missing.filter((claim) => !isNew(claim))];
  const uncovered = options.namespaces.filter((namespace) => !good.some((backup) => covers(backup, namespace)));

  const findings: Finding[] = [];
  if (uncovered.length > 0) {
    const fix = "Back them up, or correct gates.backups.namespaces.";
    findings.push({
      verdict: holdUp(turn),
      found: `no recent Velero backup covers namespace ${listSome(uncovered)}`,
      fix,
    });
  }
  if (left.length > 0) {
    const found = `no recent Velero backup holds the data of claim ${listSome(left.map(nameOf))}`;
    const fix =
      "Back up with --snapshot-move-data or --default-volumes-to-fs-backup, or list them in gates.backups.skip.";
    findings.push({ verdict: holdUp(turn), found, fix });
  }
  if (made.length > 0) {
    findings.push({
      verdict: "warn",
      found: `claim ${listSome(made.map(nameOf))} was made after the latest backup began`,
    });
  }
  return findings;
}

function flaw(backup: Backup, locations: StorageLocation[], now: number, maxAge: number): string | undefined {
  const { metadata, spec, status } = backup;
  if (metadata.deletionTimestamp) return "is being deleted";
  if (status.phase !== "Completed") return `is ${status.phase}`;
  if (status.errors + status.backupItemOperationsFailed + (status.hookStatus?.hooksFailed ?? 0) > 0)
    return "had errors";
  if (now - startOf(backup) > maxAge) return `began ${formatDuration(now - startOf(backup))} ago`;
  if (Date.parse(status.expiration ?? "") < now + MUST_LAST_MS) return "expires within the hour";
  const location = locations.find((entry) => nameOf(entry) === `${metadata.namespace}/${spec.storageLocation}`);
  if (location?.status.phase !== "Available") return `is in location ${spec.storageLocation}, which is not Available`;
  const validated = Date.parse(location.status.lastValidationTime ?? "") || 0;
  return now - validated > maxAge
    ? `is in location ${spec.storageLocation}, which Velero has not checked lately`
    : undefined;
}

function needsBackup(claim: Holdings["claims"][number], { namespaces, skip }: Options): boolean {
  const { namespace = "", ownerReferences, deletionTimestamp } = claim.metadata;
  const isEphemeral = ownerReferences.some((owner) => owner.kind === "Pod");
  if (claim.status.phase !== "Bound" || isEphemeral || deletionTimestamp) return false;
  if (skip.includes(namespace) || skip.includes(nameOf(claim))) return false;
  return namespaces.length === 0 || namespaces.includes(namespace);
}

function covers({ spec }: Backup, namespace: string): boolean {
  // Velero admits only the characters of a namespace's name, and the wildcards *, ? and [a-z].
  const fits = (glob: string): boolean =>
    new RegExp(`^${glob.replaceAll("?", ".").replaceAll("*", ".*")}$`).test(namespace);
  return (
    (!spec.includedNamespaces?.length || spec.includedNamespaces.some(fits)) && !spec.excludedNamespaces?.some(fits)
  );
}
