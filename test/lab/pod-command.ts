// Runs a pod's command for real, on a simulated node's disk. The host's own sh and tools stand in for the image.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, mkdtempSync, rmSync, statSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join, posix } from "node:path";

interface HostPath {
  path: string;
  type?: string;
}

export interface RunnablePod {
  spec: {
    activeDeadlineSeconds?: number;
    volumes?: { name: string; hostPath?: HostPath }[];
    containers: {
      command?: string[];
      args?: string[];
      env?: { name: string; value?: string }[];
      volumeMounts?: { name: string; mountPath: string; readOnly?: boolean }[];
    }[];
  };
}

// Arguments: the new root; a source, mount path and mode for each volume; "--"; the command.
const ENTER = `
set -e
root=$1; shift
mount -t tmpfs tmpfs "$root"
mkdir "$root/tmp" "$root/dev"
mount --rbind /dev "$root/dev"
for top in /usr /bin /sbin /lib /lib64 /etc/alternatives; do
  if [ -L "$top" ]; then cp -P "$top" "$root$top"
  elif [ -d "$top" ]; then mkdir -p "$root$top"; mount --rbind "$top" "$root$top"; mount -o remount,bind,ro "$root$top"
  fi
done
while [ "$1" != -- ]; do
  if [ -d "$1" ]; then mkdir -p "$root$2"; else mkdir -p "$(dirname "$root$2")"; : > "$root$2"; fi
  mount --bind "$1" "$root$2"
  if [ "$3" = ro ]; then mount -o remount,bind,ro "$root$2"; fi
  shift 3
done
shift
exec chroot "$root" env "$@"`;

const SYSTEM_PATH = "/usr/sbin:/usr/bin:/sbin:/bin";

/** Runs the first container. A volume that is not a hostPath is an empty folder. */
export async function runPodCommand(disk: string, pod: RunnablePod): Promise<{ exitCode: number; log: string }> {
  const { command = [], args = [], env = [], volumeMounts = [] } = pod.spec.containers[0]!;
  const scratch = mkdtempSync(join(tmpdir(), "paceline-pod-"));
  try {
    const mounts: string[] = [];
    for (const { name, mountPath, readOnly } of volumeMounts) {
      const hostPath = pod.spec.volumes?.find((volume) => volume.name === name)?.hostPath;
      const source = hostPath ? prepare(disk, hostPath) : mkdtempSync(join(scratch, "volume-"));
      if (!source) return { exitCode: 128, log: `hostPath type check failed: ${hostPath?.path}\n` };
      mounts.push(source, posix.resolve("/", mountPath), readOnly ? "ro" : "rw");
    }
    const variables = new Map([["PATH", SYSTEM_PATH]]);
    for (const { name, value = "" } of env) variables.set(name, expand(value, variables));
    const words = [...command, ...args].map((word) => expand(word, variables));
    if (words.length === 0) return { exitCode: 0, log: "" };

    const assignments = [...variables].map(([name, value]) => `${name}=${value}`);
    const enter = ["sh", "-c", ENTER, "sh", mkdtempSync(join(scratch, "root-")), ...mounts, "--"];
    const child = spawn("unshare", ["-Urmn", ...enter, ...assignments, ...words], {
      env: { PATH: SYSTEM_PATH },
      stdio: ["ignore", "pipe", "pipe"],
      timeout: (pod.spec.activeDeadlineSeconds ?? 300) * 1000,
    });
    let log = "";
    for (const stream of [child.stdout, child.stderr]) stream.on("data", (chunk) => (log += chunk));
    const [exitCode] = await once(child, "close");
    return { exitCode: exitCode ?? 137, log };
  } finally {
    rmSync(scratch, { recursive: true, force: true });
  }
}

/** The kubelet replaces $(NAME) in a command, and turns $$ into $. */
function expand(text: string, variables: Map<string, string>): string {
  return text.replace(/\$\$|\$\(([^)]*)\)/g, (whole, name?: string) =>
    name === undefined ? "$" : (variables.get(name) ?? whole),
  );
}

/** Undefined when the path is not of its declared type. With no type, the runtime makes a missing path a folder. */
function prepare(disk: string, { path, type = "" }: HostPath): string | undefined {
  const source = join(disk, posix.resolve("/", path));
  if (!statSync(source, { throwIfNoEntry: false })) {
    if (type === "" || type === "DirectoryOrCreate") mkdirSync(source, { recursive: true });
    else if (type === "FileOrCreate" && statSync(dirname(source), { throwIfNoEntry: false })) writeFileSync(source, "");
    else return undefined;
  }
  const stats = statSync(source);
  const fits = type === "" || (type.startsWith("Directory") ? stats.isDirectory() : stats.isFile());
  return fits ? source : undefined;
}
