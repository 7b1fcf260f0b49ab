// An upgrade can change the kernel's command line with no error, so it is compared before and after.
import { createHmac } from "node:crypto";
import { groupBy } from "../../../cluster/util/collections";
import { listSome } from "../../../cluster/util/text";
import type { Attempt, Run } from "../../framework/step";

/** These name the boot slot, and so differ after every upgrade. */
const OF_THE_SLOT = /^(BOOT_IMAGE|initrd|mount\.usr|verity\.usr(hash)?)$/;
const DIGEST_LENGTH = 6;

/** Each name with a digest of its values, which may hold a join token. The machine ID keys it, and is in no record. */
async function readKernelArgs(run: Run, node: string): Promise<Record<string, string> | undefined> {
  const machine = run.cluster.machine(node);
  const [line, key] = await run.retry(() =>
    Promise.all([machine.readFile("/proc/cmdline"), machine.readFile("/etc/machine-id")]),
  );
  if (!line) return undefined;
  const args = line.toString().match(/(?:[^\s"]|"[^"]*")+/g) ?? [];
  const byName = [...groupBy(args, (arg) => arg.replace(/=.*/s, ""))].filter(([name]) => !OF_THE_SLOT.test(name));
  const digestOf = (same: string[]): string =>
    createHmac("sha256", key ?? node)
      .update(same.join(" "))
      .digest("hex")
      .slice(0, DIGEST_LENGTH);
  return Object.fromEntries(byName.map(([name, same]) => [name, digestOf(same)]));
}

export async function noteKernelArgs(run: Run, { record }: Attempt): Promise<void> {
  record.notes.kernelArgsBefore ??= await readKernelArgs(run, record.node);
}

/** It only warns, since releases change their own defaults too. */
export async function compareKernelArgs(run: Run, { record }: Attempt): Promise<void> {
  const { notes, node } = record;
  const before = notes.kernelArgsBefore;
  const after = before && (await readKernelArgs(run, node));
  delete notes.kernelArgsBefore;
  if (!before || !after) return;
  const changes = {
    lost: Object.keys(before).filter((name) => !Object.hasOwn(after, name)),
    gained: Object.keys(after).filter((name) => !Object.hasOwn(before, name)),
    changed: Object.keys(before).filter((name) => Object.hasOwn(after, name) && after[name] !== before[name]),
  };
  const parts = Object.entries(changes).flatMap(([how, names]) =>
    names.length > 0 ? `${how} ${listSome(names, 20)}` : [],
  );
  if (parts.length === 0) return;
  notes.kernelArgs = changes;
  run.warn(`the kernel command line of ${node} has ${parts.join("; ")}`);
}
