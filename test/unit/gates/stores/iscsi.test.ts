import { readFileSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { AccessDenied, InputError } from "../../../../cluster/util/errors";
import { keepPrivate } from "../../../../cluster/util/redaction";
import { inspectStores } from "../../../../gates/stores/inspect";
import { readDatabase } from "../../../../gates/stores/iscsi/database";
import { PARSERS, talosRelease } from "../../../../gates/stores/iscsi/parsers";
import { faultsOf, withoutLines } from "../../../../gates/stores/iscsi/record";
import { discover } from "../../../lab/longhorn/iscsi";
import { probe } from "./probe";
import { CONN, folderWith, record, recordPath, SESS, type Setup, standIn } from "./stand-in";
import { BUILDS, isReadable, labComplaint, OVERRUNS, OVERSIZED_VALUE, REDIRECT, variantsFor } from "./variants";

const migrate = { stores: { iscsi: { disposition: "migrate" } } };
const withLine = (line: string, setup: Setup) => standIn({ files: { [recordPath("a")]: record(line) }, ...setup });

describe.each(BUILDS)("as iscsiadm $name does", (build) => {
  const probeExit = async (root: string) => (await probe("iscsi", root, "1.13.7", "--parser", build.name)).exitCode;

  test("the probe and the lab read or refuse each variant", async () => {
    for (const [name, exit, tree] of variantsFor(build)) {
      const root = folderWith(tree);
      expect.soft(await probeExit(root), name).toBe(isReadable(exit) ? 0 : 1);
      if (!build.talos) continue;
      const status = labComplaint(root, build.talos)?.replace(/.*exit status /s, "");
      expect.soft(status, name).toBe(isReadable(exit) ? undefined : String(exit));
    }
  });

  test("they refuse what overruns its buffers", async () => {
    for (const [name, tree] of OVERRUNS) {
      expect.soft(await probeExit(folderWith(tree)), name).toBe(1);
      if (build.talos) expect.soft(labComplaint(folderWith(tree), build.talos), name).toMatch(/segmentation/);
    }
  });

  test("they know which keys it writes", () => {
    expect(PARSERS[build.name].writes).toEqual(build.writes);
    if (!build.talos) return;
    const disk = folderWith();
    discover({ disk, version: build.talos }, "a", "127.0.0.1");
    const written = readFileSync(join(disk, recordPath("a")), "utf8");
    expect(written.match(/\S+(_log_freq|_redirect_max)/g) ?? []).toEqual(build.writes);
  });
});

describe("the parser", () => {
  test("on any bytes it ends, and removing the lines that it names leaves none", () => {
    const token = fc.constantFrom("\n", " ", "=", " = ", "#", "\0", "\r", "node.startup", "a.b", "x".repeat(2040));
    const tokens = fc.array(token, { maxLength: 60, size: "max" }).map((all) => Buffer.from(all.join("")));
    const noise = fc.uint8Array({ maxLength: 5000, size: "max" }).map((all) => Buffer.from(all));
    const holds = fc.property(fc.oneof(tokens, noise), fc.constantFrom(...Object.values(PARSERS)), (bytes, parser) => {
      const lines = faultsOf({ bytes }, parser).map((fault) => fault.line);
      expect(faultsOf({ bytes: withoutLines(bytes, lines) }, parser)).toEqual([]);
      expect(withoutLines(bytes, []).equals(bytes)).toBe(true);
    });
    fc.assert(holds, { seed: 7, numRuns: 1000 });
  });

  test.each([
    ["v1.9.6", "2.1.10"],
    ["v1.12.11", "2.1.11"],
    ["v1.13.7", "2.1.11"],
    ["v1.13.8", "2.1.12"],
    ["v1.13.9", "2.1.12-talos-compat"],
    ["v1.14.0-alpha.2", "2.1.11"],
    ["v1.14.0-beta.1", "2.1.12"],
    ["v1.13.10", "2.1.12-talos-compat"],
    ["v1.14.0", "2.1.12-talos-compat"],
    ["v1.14.1", "2.1.13"],
    ["v1.14.7", "2.1.13"],
    ["v1.15.0", "2.1.13"],
  ])("Talos %s ships %s", (version, parser) => {
    expect(talosRelease(version)).toEqual({ version, parser });
  });
});

describe("a key that was renamed in a patch release", () => {
  test.each([
    ["v1.13.7", CONN, "v1.13.8", true],
    ["v1.13.8", SESS, "v1.13.7", true],
    ["v1.13.9", CONN, "v1.13.8", true],
    ["v1.13.7", SESS, "v1.13.9", true],
    ["v1.13.7", CONN, "v1.13.9", false],
    ["v1.13.8", SESS, "v1.13.9", false],
    ["v1.13.9", CONN, "v1.14.7", false],
    ["v1.14.7", REDIRECT, "v1.14.0", true],
  ])("on %s, a record with %s, going to %s: blocks is %s", async (version, key, target, blocks) => {
    expect(await withLine(`${key} = 1`, { version, target }).blockers()).toHaveLength(blocks ? 1 : 0);
  });

  test("the blocker names node, file, line, key, release, reach and remedy", async () => {
    const [blocker] = await withLine(`${CONN} = 4711`, { target: "v1.13.8" }).blockers();
    expect(blocker).toEqual({
      verdict: "block",
      node: "w-1",
      found: `v1.13.8 (target) cannot read the unknown key ${CONN} in ${recordPath("a")} line 5. One bad record stops every iSCSI attachment on the node.`,
      fix: expect.stringContaining("disposition: migrate"),
    });
  });

  test("it says beforehand that a rollback will need a migration", async () => {
    const found = (await withLine("", { target: "v1.13.8" }).findings()).map((finding) => finding.found);
    expect(found).toContainEqual(
      expect.stringMatching(/v1.13.8 writes .*sess_reopen.* a rollback will need a migration/),
    );
    expect(await withLine(`${CONN} = 1`, { target: "v1.13.9" }).findings()).toEqual([]);
  });

  test("going to v1.14.7 warns only of the keys that a rollback would trip over", async () => {
    const found = async (version: string) =>
      (await withLine(`${CONN} = 1`, { version, target: "v1.14.7" }).findings()).map((finding) => finding.found);
    expect(await found("v1.14.6")).toEqual([]);
    expect(await found("v1.13.10")).toEqual([expect.stringContaining(`v1.14.7 writes ${REDIRECT} at every attach`)]);
    expect(await found("v1.13.8")).toContainEqual(expect.stringContaining(`v1.14.7 writes ${REDIRECT} and ${CONN} at`));
  });

  test("under migrate, every line that will go is shown, and none blocks", async () => {
    const volumes = Array.from({ length: 45 }, (_, index) => `v${index}`);
    const files = Object.fromEntries(volumes.map((volume) => [recordPath(volume), record(`${CONN} = 1`)]));
    const node = standIn({ files, target: "v1.13.8", config: migrate });
    const shown = (await node.findings()).filter(({ found }) => found.includes("will remove"));
    expect(shown).toHaveLength(3);
    for (const volume of volumes) expect(JSON.stringify(shown)).toContain(`${recordPath(volume)} line 5`);
    expect(await node.blockers()).toEqual([]);
  });

  test.each([
    [CONN, false],
    [SESS, true],
  ])("on v1.13.7 the migration of %s is urgent: %s", async (key, urgent) => {
    const node = withLine(`${key} = 1`, { target: key === CONN ? "v1.13.8" : "v1.13.9", config: migrate });
    const [report] = await inspectStores(node.view(), node.gateContext());
    expect(report?.migration).toEqual({ urgent, edits: [{ file: recordPath("a"), line: 5, key, urgent }] });
  });

  test("after the reboot, what the running release cannot read blocks even under migrate", async () => {
    const node = withLine(`${CONN} = 1`, { version: "v1.13.8", config: migrate });
    expect(await node.blockers({ phase: "return" })).toHaveLength(1);
  });

  test("after the reboot, what only the earlier release cannot read warns, and stays", async () => {
    const node = withLine(`${SESS} = 1`, { version: "v1.13.8", config: migrate });
    node.subject.versionBefore = "v1.13.7";
    const [report] = await inspectStores(node.view(), node.gateContext({ phase: "return" }));
    expect(report?.findings).toMatchObject([{ verdict: "warn", found: expect.stringContaining("v1.13.7 (rollback)") }]);
    expect(report?.migration).toBeUndefined();
  });

  test("a rollback is not blocked by what only the release being left cannot read", async () => {
    const setup = { version: "v1.13.8", target: "v1.13.7" };
    expect(await withLine(`${CONN} = 1`, setup).blockers({ operation: "rollback" })).toEqual([]);
    expect(await withLine(`${SESS} = 1`, setup).blockers({ operation: "rollback" })).toHaveLength(1);
  });
});

describe("what removing a line cannot fix blocks under migrate too", () => {
  const under = (tree: object) => Object.fromEntries(Object.entries(tree).map(([p, c]) => [`/var/lib/iscsi/${p}`, c]));
  test.each([
    ["a stray file", { "nodes/notes.txt": "" }, /Move it out of nodes/],
    ["an oversized value", OVERSIZED_VALUE, /Correct the file/],
    ["a linked record", { "nodes/t/p/default": { link: "../../../x" }, x: record("a.b = 1") }, /Correct the file/],
  ])("%s", async (_, tree, remedy) => {
    const node = standIn({ files: under(tree), config: migrate });
    expect(await node.blockers()).toMatchObject([{ fix: expect.stringMatching(remedy) }]);
    expect((await inspectStores(node.view(), node.gateContext()))[0]?.migration).toBeUndefined();
  });
});

describe("a release that the table lacks", () => {
  test("is assumed to have the newest parser, which a reboot and the probe say", async () => {
    const assumed = /v1.14.30 is newer than .* 2.1.13/;
    const node = withLine("a.b = 1", { version: "v1.14.30" });
    expect(await node.findings({ operation: "reboot" })).toMatchObject([
      { verdict: "warn", found: expect.stringMatching(assumed) },
    ]);
    expect(await probe("iscsi", folderWith(), "1.14.30")).toEqual({
      exitCode: 0,
      output: expect.stringMatching(assumed),
    });
    expect(await node.findings()).toEqual([]);
  });

  test("may have kept the build before it, so what that build refuses warns", async () => {
    expect(await withLine(`${CONN} = 1`, { version: "v1.12.12" }).findings()).toEqual([]);
    expect(await withLine(`${SESS} = 1`, { version: "v1.12.12" }).findings()).toMatchObject([
      { verdict: "warn", found: expect.stringContaining(`of v1.12.12 is not known, and 2.1.11 cannot read ${SESS}`) },
    ]);
  });

  test("takes its parser from config", async () => {
    const config = { stores: { iscsi: { parsers: { "1.14.3": "2.1.12" } } } };
    expect(await withLine(`${CONN} = 1`, { version: "v1.13.9", target: "v1.14.3", config }).blockers()).toHaveLength(1);
  });

  test("on Flatcar, both roots are read and a doubtful key only warns", async () => {
    const files = { "/etc/iscsi/nodes/t/p/default": record(`${SESS} = 1`), [recordPath("a")]: record() };
    const node = standIn({ kind: "flatcar", version: "v4152.2.0", extensions: [], files });
    expect(await node.findings()).toMatchObject([
      { verdict: "warn", found: expect.stringMatching(/is not known.*\/etc\/iscsi\/nodes\/t\/p\/default line 5/) },
    ]);
  });
});

describe("ordinary nodes", () => {
  test("no folder, or no iscsi-tools, is no finding", async () => {
    expect(await standIn({ target: "v1.13.8" }).findings()).toEqual([]);
    expect(await withLine("a.b = 1", { extensions: [], target: "v1.13.8" }).findings()).toEqual([]);
  });

  test("old records count again when the target brings iscsi-tools", async () => {
    const node = withLine("a.b = 1", { extensions: [] });
    node.subject.target = { version: "v1.13.9", extensions: ["iscsi-tools"] };
    expect(await node.blockers()).toHaveLength(1);
  });

  test("a record that vanishes or is half written during the read is no finding", async () => {
    const node = standIn({ files: { [recordPath("gone")]: record(), [recordPath("half")]: "node.startup = man" } });
    const { readFile } = node.machine;
    node.machine.readFile = async (path) => (path.includes("gone") ? undefined : readFile(path));
    expect(await node.findings()).toEqual([]);
  });

  test("an operation that reboots nothing reads nothing", async () => {
    expect(await withLine("a.b = 1", {}).findings({ operation: "defrag" })).toEqual([]);
  });
});

test("records that cannot be read block", async () => {
  const node = withLine("", {});
  node.machine.readFile = () => Promise.reject(new AccessDenied("needs os:admin"));
  expect(await node.blockers({ survey: false })).toMatchObject([{ found: expect.stringContaining("os:admin") }]);
});

test("under accept, a bad record warns", async () => {
  const config = { stores: { iscsi: { disposition: "accept", reason: "nothing here uses iSCSI" } } };
  expect(await withLine("a.b = 1", { config }).findings()).toMatchObject([{ verdict: "warn" }]);
});

test("no value, stray secret or node address is reported", async () => {
  keepPrivate("192.0.2.9", "w-9");
  const lines = ["node.session.auth.authmethod = hunter2", "node.session.auth.pasword = hunter2", "hunter2 = x"];
  const files = {
    "/var/lib/iscsi/nodes/t/192.0.2.9,3260,1/default": record(...lines, `${"#".repeat(2047)}hunter2.x = y`),
  };
  const node = standIn({ files, config: migrate });
  const reports = await inspectStores(node.view(), node.gateContext());
  expect(reports[0]?.migration?.edits).toHaveLength(4);
  expect(JSON.stringify(reports)).not.toMatch(/hunter2|192\.0\.2\.9/);
});

test("more than 50,000 records are refused before any is read", async () => {
  const many = Array.from({ length: 50_001 }, (_, index) => ({ path: `t/${index}`, type: "file" as const, size: 1 }));
  const files = {
    listFiles: async (path: string) =>
      path === "/db" ? [{ path: "nodes", type: "directory" as const, size: 0 }] : many,
    readFile: () => expect.unreachable(),
  };
  await expect(readDatabase(files, "/db")).rejects.toThrow(/limit of 50,000/);
});

describe("a copy of the folder", () => {
  const file = (path: string, size = 4) => ({ path, type: "file", size });
  const [A, B] = [file("t/p/a"), file("t/p/b")];
  const whole = async () => new Map([A, B].map(({ path }) => [path, Buffer.from("copy")]));

  async function contents(listing: object[], copyFolder: () => Promise<Map<string, Buffer>>) {
    const files = {
      listFiles: async (path: string) => (path === "/db" ? [{ path: "nodes", type: "directory", size: 0 }] : listing),
      readFile: async () => Buffer.from("read"),
      copyFolder,
    };
    return (await readDatabase(files, "/db")).records.map(({ bytes }) => bytes.toString()).join();
  }

  test.each([
    ["stands in for the reads", [A, B], whole, "copy,copy"],
    ["does not hide a record that it lacks", [A, B, file("t/p/c")], whole, "copy,copy,read"],
    ["is not believed where the listing gives another size", [A, file("t/p/b", 9)], whole, "copy,read"],
    ["may fail", [A, B], () => Promise.reject(new Error("skipping")), "read,read"],
    [
      "is not made of a folder whose size is not known",
      [A, B, { path: "t/p/d", type: "directory" }],
      whole,
      "read,read",
    ],
    ["is not made of a large folder", [A, B, file("stray", 2 ** 30)], whole, "read,read"],
  ])("%s", async (_, listing, copyFolder, expected) => {
    expect(await contents(listing, copyFolder)).toBe(expected);
  });
});

describe("paceline probe iscsi", () => {
  const tree = { "nodes/t/p/default": record(`${CONN} = 1`) };

  test("prints JSON", async () => {
    const { output } = await probe("iscsi", folderWith(tree), "1.13.8", "--json");
    expect(JSON.parse(output)).toMatchObject({
      talos: "v1.13.8",
      ok: false,
      checked: 1,
      findings: [{ verdict: "block" }],
    });
  });

  test("refuses a missing folder, the wrong folder and a bad version", async () => {
    const root = folderWith(tree);
    await expect(probe("iscsi", join(root, "none"), "1.13.8")).rejects.toThrow(InputError);
    await expect(probe("iscsi", join(root, "nodes"), "1.13.8")).rejects.toThrow(`Name ${root}.`);
    await expect(probe("iscsi", root, "1.13")).rejects.toThrow(/--talos: .*full version/);
  });
});
