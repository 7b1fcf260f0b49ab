// The node's iscsiadm, as far as Longhorn uses it to attach a volume.
import { existsSync, readdirSync, readFileSync, rmdirSync, rmSync, statSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import semver from "semver";
import { writeFiles } from "../files";
import { BASE_KEYS, CHOICES, IPV4_KEYS, IPV6_KEYS } from "./iscsi-keys";

const DATABASE = "/var/lib/iscsi/nodes";
const OLD_KEY = "node.session.conn_reopen_log_freq";
const NEW_KEY = "node.session.sess_reopen_log_freq";
const CONGESTION = "node.conn[0].tcp.congestion_control";
const SETTING = /^([^\s=]+)[\s=]\s*=\s*(\S.*)$/;

/** The releases of Talos by the open-iscsi that they ship, newest first. */
const BUILDS = [
  { range: ">=1.14.0-rc.0 <2 || >=1.13.9 <1.14.0-0", writes: OLD_KEY, accepts: [OLD_KEY, NEW_KEY, CONGESTION] },
  { range: ">=1.14.0-beta.0 <2 || 1.13.8", writes: NEW_KEY, accepts: [NEW_KEY, CONGESTION] },
  { range: ">=1.10.0-0 <2", writes: OLD_KEY, accepts: [OLD_KEY] },
  { range: "*", writes: undefined, accepts: [] },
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
    ...(writes && { [writes]: 1 }),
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
  for (const target of inside(DATABASE)) {
    if (!isFolder(target)) return `iSCSI ERROR: Got ENOTDIR error when scandir ${target}: exit status 1`;
    for (const path of inside(target).flatMap((portal) => (isFolder(portal) ? inside(portal) : [portal]))) {
      if (isFolder(path)) continue;
      if (!existsSync(join(disk, path))) return `iSCSI ERROR: Failed to open ${path}: exit status 6`;
      const fault = recordFault(readFileSync(join(disk, path), "latin1"), path, buildOf(version).accepts);
      if (fault) return fault;
    }
  }
  return undefined;
}

function recordFault(content: string, path: string, extraKeys: string[]): string | undefined {
  const known = [...BASE_KEYS, ...extraKeys, ...(basename(path).includes("ipv6") ? IPV6_KEYS : IPV4_KEYS)];
  // A last line without its line feed is dropped.
  for (const line of content.split("\n").slice(0, -1)) {
    const [, key, value] = SETTING.exec(line.trim()) ?? [];
    if (!key || key.startsWith("#")) continue;
    if (!known.includes(key))
      return `iSCSI ERROR: Unknown parameter name ${key}\niSCSI ERROR: config file ${path} invalid.: exit status 7`;
    if (CHOICES[key]?.includes(value!) === false)
      return `iSCSI ERROR: Got unknown data type for name '${key}': exit status 1`;
  }
  return undefined;
}
