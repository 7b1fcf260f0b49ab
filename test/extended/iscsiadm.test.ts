import { join } from "node:path";
import fc from "fast-check";
import { beforeEach, expect, test } from "vitest";
import { migrateStores } from "../../components/repair";
import keys from "../../gates/stores/iscsi/keys.json";
import { probe } from "../unit/stores/probe";
import { CONN, folderWith, record, SESS, standIn, type Tree } from "../unit/stores/stand-in";
import { isReadable, OVERSIZED_VALUE, VARIANTS } from "../unit/stores/variants";
import { debianTools } from "./debian-iscsi";

let debian: ReturnType<typeof debianTools>;

beforeEach(({ skip }) => {
  try {
    debian ??= debianTools();
  } catch (error) {
    if (process.env.CI) throw error;
    skip(`no real iscsiadm: ${(error as Error).message.trim().split("\n").at(-1)}`);
  }
});

async function probeReads(root: string) {
  return (await probe("iscsi", root, "v1.9.6", "--parser", "2.1.8")).exitCode === 0;
}

const often = <Value>(usual: fc.Arbitrary<Value>, rare: fc.Arbitrary<Value>, weight = 5) =>
  fc.oneof({ arbitrary: usual, weight }, { arbitrary: rare, weight: 1 });
const pick = fc.constantFrom<string>;
const line = fc
  .tuple(
    often(
      pick(""),
      pick(" ", "\t", "\v", "#", " # ", "\0", "\xa0", "#".padEnd(2047), "x".repeat(2040), "x".repeat(4094)),
    ),
    often(pick(...keys.common), pick(...keys.ipv4, ...keys.ipv6, CONN, SESS, "bogus", "Node.name", "", "constructor")),
    often(pick(" = "), pick("=", " =", "= ", "==", " == ", "\t=\t", "\r=", " ", "= =", " : ")),
    often(
      pick("1", "manual", "Yes", "None"),
      pick("", " ", "slp", "CHAP", "a = b", "x\0", "\xff\x85", "x".repeat(250)),
    ),
    often(pick("\n"), pick("\r\n", " \n", "\f\n", "\n\n")),
  )
  .map((parts) => parts.join(""));
const content = fc
  .tuple(
    fc.array(line, { maxLength: 4 }),
    often(
      pick(""),
      line.map((text) => text.trimEnd()),
    ),
  )
  .map(([lines, last]) => Buffer.from(record() + lines.join("") + last, "latin1"));
const place = pick("a/p,1,1/default", "a/p,1,1/eth0", "a/p,1,1/x.ipv6.0", "a/p,2", "b/p,1,1/default", "b/q,1,1/.tmp");
const records = fc.array(fc.tuple(place, content), { minLength: 1, maxLength: 3 });
const stray = often<Tree>(
  fc.constant({}),
  fc.constantFrom({ "nodes/x": "" }, { "nodes/x/p/default": { link: "gone" } }),
  30,
);

const samples = fc.sample(fc.tuple(records, stray), { seed: 20260901, numRuns: 500 });
/** Each has targets of its own, so that they can also share one database. */
const generated = samples.map(([files], index) =>
  files.map(([path, bytes]) => [`nodes/${index}${path}`, bytes] as const),
);

test("iscsiadm gives each variant its stated exit code, and the probe agrees", async () => {
  const roots = VARIANTS.map(([, , tree]) => folderWith(tree));
  const exits = debian.exitCodes(roots);
  for (const [index, [name, exit]] of VARIANTS.entries()) {
    expect.soft(exits[index], name).toBe(exit);
    expect.soft(await probeReads(roots[index]!), name).toBe(isReadable(exits[index]!));
  }
});

test("the one difference: the probe refuses a buffer overrun that this build survives", async () => {
  const root = folderWith(OVERSIZED_VALUE);
  expect([debian.exitCodes([root]), await probeReads(root)]).toEqual([[0], false]);
});

test("the probe agrees on 500 generated databases", async () => {
  const roots = generated.map((files, index) => folderWith({ ...Object.fromEntries(files), ...samples[index]![1] }));
  const real = debian.exitCodes(roots).map(isReadable);
  expect(real.filter(Boolean).length).toBeGreaterThan(150);
  expect(real.filter(Boolean).length).toBeLessThan(350);
  for (const [index, root] of roots.entries())
    expect.soft(await probeReads(root), `database ${index}`).toBe(real[index]);
});

test("iscsiadm accepts all their records once busybox has run the migration", async () => {
  const files = Object.fromEntries(generated.flat().map(([path, bytes]) => [`/var/lib/iscsi/${path}`, bytes]));
  const config = { stores: { iscsi: { disposition: "migrate", parsers: { "v1.13.7": "2.1.8" } } } };
  const node = standIn({ files, config, busybox: debian.busybox });
  const root = join(node.disk, "var/lib/iscsi");
  expect(debian.exitCodes([root]).map(isReadable)).toEqual([false]);

  const done = await migrateStores(node.run, node.subject, node.turn());
  expect(done).toHaveLength(1);
  expect(done[0]?.edits.length).toBeGreaterThan(150);
  expect(debian.exitCodes([root])).toEqual([0]);
});
