// The node's iscsiadm, as far as Longhorn uses it to attach a volume.
import { existsSync, readdirSync, readFileSync, rmdirSync, rmSync, statSync } from "node:fs";
import { dirname, join } from "node:path";
import semver from "semver";
import { writeFiles } from "../files";
import { BASE_KEYS, CHOICES, IPV4_KEYS, IPV6_KEYS } from "./iscsi-keys";

const DATABASE = "/var/lib/iscsi/nodes";
const OLD_KEY = "node.session.conn_reopen_log_freq";
const NEW_KEY = "node.session.sess_reopen_log_freq";
const CONGESTION = "node.conn[0].tcp.congestion_control";
const REDIRECTS = "node.session.login_redirect_max";
const SETTING = /^([^ \t-\r=]*)[ \t-\r=][ \t-\r]*=[ \t-\r]*(.+)$/s;
const [LINE_BUFFER, KEY_BUFFER, VALUE_BUFFER] = [2048, 128, 256];
export const CRASH = "signal: segmentation fault";

interface Build {
  range: string;
  writes: string[];
  accepts: string[] | "any";
}

/** The releases of Talos by the open-iscsi that they ship, newest first. */
const BUILDS: Build[] = [
  { range: ">=1.14.1 <2", writes: [REDIRECTS, NEW_KEY, OLD_KEY], accepts: "any" },
  { range: ">=1.14.0-rc.0 <2 || >=1.13.9 <1.14.0-0", writes: [OLD_KEY], accepts: [OLD_KEY, NEW_KEY, CONGESTION] },
  { range: ">=1.14.0-beta.0 <2 || 1.13.8", writes: [NEW_KEY], accepts: [NEW_KEY, CONGESTION] },
  { range: ">=1.10.0-0 <2", writes: [OLD_KEY], accepts: [OLD_KEY] },
  { range: "*", writes: [], accepts: [] },
];

export interface Initiator {
  disk: string;
  version: string;
}

const buildOf = (version: string) =>
  BUILDS.find(({ range }) => semver.satisfies(version, range, { includePrerelease: true }))!;
const targetOf = (volume: string) => `iqn.2019-10.io.longhorn:${volume}`;
const portalPath = (volume: string, portal: string) => `${DATABASE}/${targetOf(volume)}/${portal},3260,1`;

/** Discovery writes a record whatever else the database holds. */
export function discover({ disk, version }: Initiator, volume: string, portal: string): void {
  const { writes } = buildOf(version);
  const settings = {
    "node.name": targetOf(volume),
    "node.tpgt": 1,
    "node.startup": "manual",
    "iface.iscsi_ifacename": "default",
    "iface.transport_name": "tcp",
    "node.discovery_type": "send_targets",
    "node.session.reopen_max": 0,
    ...Object.fromEntries(writes.map((key) => [key, 1])),
    "node.conn[0].address": portal,
    "node.conn[0].port": 3260,
  };
  const lines = Object.entries(settings).map(([key, value]) => `${key} = ${value}\n`);
  writeFiles(disk, { [`${portalPath(volume, portal)}/default`]: `# BEGIN RECORD\n${lines.join("")}# END RECORD\n` });
}

export function forget(disk: string, volume: string, portal: string): void {
  const path = join(disk, portalPath(volume, portal));
  rmSync(path, { recursive: true, force: true });
  if (existsSync(dirname(path)) && readdirSync(dirname(path)).length === 0) rmdirSync(dirname(path));
}

/** Showing one record reads them all. Gives what iscsiadm says about the first that it cannot read. */
export function complaint({ disk, version }: Initiator): string | undefined {
  const inside = (folder: string) =>
    readdirSync(join(disk, folder))
      .sort()
      .map((name) => `${folder}/${name}`);
  const isFolder = (path: string) => statSync(join(disk, path), { throwIfNoEntry: false })?.isDirectory() ?? false;
  const exists = (path: string) => existsSync(join(disk, path));
  for (const target of exists(DATABASE) ? inside(DATABASE).filter(exists) : []) {
    if (!isFolder(target)) return `iSCSI ERROR: Got ENOTDIR error when scandir ${target}: exit status 1`;
    for (const path of inside(target)
      .filter(exists)
      .flatMap((portal) => (isFolder(portal) ? inside(portal) : [portal]))) {
      if (isFolder(path)) continue;
      if (!exists(path)) return `iSCSI ERROR: Failed to open ${path}: exit status 6`;
      const fault = recordFault(readFileSync(join(disk, path), "latin1"), path, buildOf(version).accepts);
      if (fault) return fault;
    }
  }
  return undefined;
}

/** As fgets gives them. A piece that does not end in a line feed, or has a NUL before it, is dropped. */
function linesOf(content: string): string[] {
  const pieces = content.match(new RegExp(`[^\\n]{0,${LINE_BUFFER - 2}}\\n|[^\\n]{1,${LINE_BUFFER - 1}}`, "g")) ?? [];
  return pieces
    .filter((piece) => piece.endsWith("\n") && !piece.includes("\0"))
    .map((piece) => piece.replace(/^[ \t-\r]+|[ \t-\r]+$/g, ""));
}

function recordFault(content: string, path: string, accepts: Build["accepts"]): string | undefined {
  // A record of the old layout is named after its portal, and has no iface name.
  const isIpv6 = path.slice(DATABASE.length).split("/")[3]?.includes("ipv6");
  const known = accepts !== "any" && [...BASE_KEYS, ...accepts, ...(isIpv6 ? IPV6_KEYS : IPV4_KEYS)];
  for (const line of linesOf(content)) {
    if (line.startsWith("#")) continue;
    const [, key, value = ""] = SETTING.exec(line) ?? [];
    // What an overrun does depends on the compiler, so the lab takes the worst.
    if (line.split(/[ \t-\r=]/)[0]!.length >= KEY_BUFFER || value.length >= VALUE_BUFFER) return CRASH;
    if (key === undefined) continue;
    if (key && known && !known.includes(key))
      return `iSCSI ERROR: Unknown parameter name ${key}\niSCSI ERROR: config file ${path} invalid.: exit status 7`;
    if (!key || (Object.hasOwn(CHOICES, key) && !CHOICES[key]!.includes(value)))
      return `iSCSI ERROR: Got unknown data type for name '${key}': exit status 1`;
  }
  return undefined;
}
