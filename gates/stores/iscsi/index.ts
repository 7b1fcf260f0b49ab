import type { Finding } from "../../gate";
import type { Occasion, RepairableStore } from "../store";
import { type Database, readDatabase } from "./database";
import { assumption, clashingKeys, judgeDatabases, planMigration, type Reader } from "./judge";
import { type Release, talosRelease } from "./parsers";
import { secretLines, withoutLines } from "./record";

export const TALOS_ROOT = "/var/lib/iscsi";
const ROOTS = { talos: [TALOS_ROOT], flatcar: [TALOS_ROOT, "/etc/iscsi"] };
export const EXTENSION = "iscsi-tools";

export const iscsiStore = {
  location: `${TALOS_ROOT}/nodes`,
  readBy: "iscsiadm, for Longhorn and other iSCSI drivers",
  when: "at every attach and detach",
  survives: { reboot: true, upgrade: true, rollback: true },

  async read(machine) {
    const found = await Promise.all(ROOTS[machine.kind].map((root) => readDatabase(machine, root)));
    const databases = found.filter((database) => database !== undefined);
    return databases.length > 0 ? databases : undefined;
  },

  fingerprint(databases) {
    const records = databases.flatMap((database) => database.records);
    const strays = databases.flatMap((database) => database.strays);
    // The first attach leaves an empty folder behind, which is no change.
    if (records.length + strays.length === 0) return undefined;
    const content = records.map(({ path, bytes }) => [
      path,
      withoutLines(bytes, secretLines(bytes)).toString("latin1"),
    ]);
    return JSON.stringify([content, strays]);
  },

  judge(databases, occasion) {
    const readers = readersOf(occasion);
    if (!databases || readers.length === 0) return [];
    const migrates = occasion.disposition === "migrate" && occasion.turn.phase === "pre";
    // Where the release changes, the versions gate says this once for all nodes.
    const isReboot = occasion.turn.operation === "reboot" && occasion.turn.phase === "pre";
    const assumed = isReboot ? readers.filter((reader) => reader.assumed).slice(0, 1) : [];
    return [...judgeDatabases(databases, { readers, migrates }), ...assumed.map(assumption), ...forecast(occasion)];
  },

  plan(databases, occasion) {
    return occasion.disposition === "migrate" ? planMigration(databases, readersOf(occasion)) : undefined;
  },
} satisfies RepairableStore<Database[]>;

function releaseOf(version: string, { kind, turn }: Occasion): Release {
  const parser = turn.policy.stores.iscsi.parsers[version];
  return parser || kind !== "talos" ? { version, parser } : talosRelease(version);
}

function readersOf(occasion: Occasion): Reader[] {
  const { kind, facts, subject, turn, versions } = occasion;
  const hasTools = kind !== "talos" || facts.extensions.includes(EXTENSION);
  const mayGainTools = subject.target?.schematic !== undefined && subject.target.schematic !== facts.schematic;
  const willHaveTools = subject.target?.extensions?.includes(EXTENSION) ?? (hasTools || mayGainTools);
  const reader = (role: keyof typeof versions, mustRead: boolean): Reader => {
    return { ...releaseOf(versions[role], occasion), role, mustRead };
  };

  if (turn.phase !== "pre") {
    const rollback = versions.rollback === versions.running ? [] : [reader("rollback", false)];
    return hasTools ? [reader("running", true), ...rollback] : [];
  }
  // What only the release being left cannot read is the very damage that a rollback ends.
  const isLeaving = turn.operation === "rollback" || turn.excused.includes(subject.name);
  return [...(hasTools ? [reader("running", !isLeaving)] : []), ...(willHaveTools ? [reader("target", true)] : [])];
}

/** Trouble that is in no record yet, because each release writes its own keys at the next attach. */
function forecast(occasion: Occasion): Finding[] {
  const { turn, versions, disposition } = occasion;
  if (turn.phase !== "pre" || turn.operation !== "upgrade") return [];
  const fix = disposition === "migrate" ? undefined : "Set stores: {iscsi: {disposition: migrate}}.";
  const clash = (writer: string, reader: string, outcome: string): Finding[] => {
    const keys = clashingKeys(releaseOf(writer, occasion).parser, releaseOf(reader, occasion).parser);
    const found = `${writer} writes ${keys.join(" and ")} at every attach and ${reader} cannot read that, so ${outcome}.`;
    return keys.length > 0 ? [{ verdict: "warn", found, fix }] : [];
  };
  return [
    ...clash(versions.running, versions.target, "a volume that attaches before the node's turn will need a migration"),
    ...clash(versions.target, versions.rollback, "a rollback will need a migration"),
  ];
}
