// Which build of open-iscsi each Talos release ships, and what that build accepts.
import semver from "semver";

export interface Parser {
  /** Accepted on top of the keys in keys.json. */
  keys: string[];
  /** Those of `keys` that it puts in every record. */
  writes: string[];
  /** Accepted on top of the values in keys.json. */
  values?: Record<string, string[]>;
  skipsUnknownKeys?: boolean;
}

const CONN = "node.session.conn_reopen_log_freq";
const SESS = "node.session.sess_reopen_log_freq";
const CONGESTION = "node.conn[0].tcp.congestion_control";
const REDIRECT = "node.session.login_redirect_max";

export const PARSER_NAMES = ["2.1.8", "2.1.9", "2.1.10", "2.1.11", "2.1.12", "2.1.12-talos-compat", "2.1.13"] as const;
export type ParserName = (typeof PARSER_NAMES)[number];
export const NEWEST_PARSER: ParserName = "2.1.13";

export const PARSERS: Record<ParserName, Parser> = {
  "2.1.8": { keys: [], writes: [], values: { "node.discovery_type": ["slp"] } },
  "2.1.9": { keys: [], writes: [] },
  "2.1.10": { keys: [], writes: [] },
  "2.1.11": { keys: [CONN], writes: [CONN] },
  "2.1.12": { keys: [SESS, CONGESTION], writes: [SESS] },
  "2.1.12-talos-compat": { keys: [CONN, SESS, CONGESTION], writes: [CONN] },
  "2.1.13": { keys: [CONN, SESS, CONGESTION, REDIRECT], writes: [REDIRECT, SESS, CONN], skipsUnknownKeys: true },
};

// The extension's own version stayed the same through these changes, so only the Talos version tells them apart.
// Oldest first. A row with no comment is from storage/iscsi-tools at those tags of siderolabs/extensions.
const TALOS_RELEASES: [first: string, last: string, parser: ParserName][] = [
  ["1.7.0-0", "1.7.7", "2.1.9"],
  ["1.8.0-0", "1.9.6", "2.1.10"],
  ["1.10.0-0", "1.10.9", "2.1.11"],
  ["1.11.0-0", "1.11.6", "2.1.11"],
  ["1.12.0-0", "1.12.11", "2.1.11"],
  ["1.13.0-0", "1.13.7", "2.1.11"],
  ["1.13.8", "1.13.8", "2.1.12"],
  ["1.13.9", "1.13.9", "2.1.12-talos-compat"],
  ["1.13.10", "1.13.10", "2.1.12-talos-compat"], // Its release notes list no change.
  ["1.14.0-alpha.0", "1.14.0-alpha.2", "2.1.11"],
  ["1.14.0-beta.0", "1.14.0-beta.1", "2.1.12"],
  ["1.14.0-rc.1", "1.14.0-rc.1", "2.1.12-talos-compat"],
  ["1.14.0-rc.2", "1.14.0", "2.1.12-talos-compat"], // A user reports 2.1.12, and the branch had the patch.
  ["1.14.1", "1.14.7", "2.1.13"], // Users report it of 1.14.1, and open-iscsi has no later release.
  ["1.15.0-0", "1.15.0", "2.1.13"], // Inferred from 1.14.
];

export interface Release {
  version: string;
  /** Absent where there is no ground even for an assumption. */
  parser?: ParserName;
  assumed?: boolean;
  /** With an assumption: the build of the last release before it, which it may have kept. */
  earlier?: ParserName;
}

export function talosRelease(version: string): Release {
  const row = TALOS_RELEASES.find(([first, last]) => semver.gte(version, first) && semver.lte(version, last));
  if (row) return { version, parser: row[2] };
  const earlier = TALOS_RELEASES.findLast(([, last]) => semver.gt(version, last))?.[2];
  return earlier ? { version, parser: NEWEST_PARSER, assumed: true, earlier } : { version };
}
