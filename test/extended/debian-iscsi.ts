// Debian's own iscsiadm and busybox, unpacked into a cache. Nothing is installed and no daemon starts.
import { execFileSync } from "node:child_process";
import { existsSync, mkdirSync, mkdtempSync, readdirSync, renameSync, rmSync } from "node:fs";
import { join } from "node:path";
import { cacheDirectory } from "../lab/tools";

const PACKAGES = ["open-iscsi", "libopeniscsiusr", "libisns0", "libkmod2", "busybox"];
const ROOT = join(cacheDirectory, "debian-iscsi");

// iscsiadm has its database and lock at fixed paths, so each database is linked there in a private namespace.
const LIST_EACH = `
set -e
iscsiadm=$1; shift
mount -t tmpfs tmpfs /run; mkdir /run/lock
mount -t tmpfs tmpfs /etc; mkdir /etc/iscsi; : > /etc/iscsi/iscsid.conf
"$iscsiadm" --version
for database; do
  ln -sfn "$database/nodes" /etc/iscsi/nodes
  "$iscsiadm" -m node > /dev/null 2>&1 && echo 0 || echo $?
done`;

function unpack() {
  mkdirSync(cacheDirectory, { recursive: true });
  const cwd = mkdtempSync(`${ROOT}-`);
  try {
    execFileSync("apt-get", ["download", ...PACKAGES], { cwd, stdio: "pipe" });
    for (const archive of readdirSync(cwd)) execFileSync("dpkg", ["-x", archive, "root"], { cwd });
    renameSync(join(cwd, "root"), ROOT);
  } finally {
    rmSync(cwd, { recursive: true });
  }
}

function list(databases: string[]) {
  const libraries = readdirSync(join(ROOT, "usr/lib")).map((folder) => join(ROOT, "usr/lib", folder));
  const env = { PATH: process.env.PATH, LD_LIBRARY_PATH: libraries.join(":") };
  const command = ["-Urmn", "sh", "-c", LIST_EACH, "sh", join(ROOT, "sbin/iscsiadm"), ...databases];
  const [version, ...exits] = execFileSync("unshare", command, { env, encoding: "utf8", stdio: "pipe" })
    .trim()
    .split("\n");
  return { version, exits: exits.map(Number) };
}

/** Throws, saying why, where it cannot be had. */
export function debianTools() {
  if (!existsSync(ROOT)) unpack();
  const { version } = list([]);
  if (!version?.endsWith(" 2.1.8")) throw new Error(`it needs Debian 12's iscsiadm 2.1.8, and found "${version}"`);
  return { busybox: join(ROOT, "bin/busybox"), exitCodes: (databases: string[]) => list(databases).exits };
}
