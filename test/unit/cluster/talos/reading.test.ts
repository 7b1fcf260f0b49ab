import { symlinkSync } from "node:fs";
import { join } from "node:path";
import { expect, test, vi } from "vitest";
import { TalosEtcd } from "../../../../cluster/talos/etcd";
import { Transcript } from "../../../../cluster/talos/transcript";
import { Unreachable } from "../../../../cluster/util/errors";
import { LONGHORN_SCHEMATIC, startNodes } from "./stand-ins";

test("a node is described from its own resources", async () => {
  const { machine, host } = await startNodes({
    cp: { secureBoot: true, platform: "nocloud" },
    w: { firmware: "bios", schematic: null, extensions: [] },
  });
  expect(await machine("cp").describe()).toEqual({
    nodeName: "cp",
    role: "controlplane",
    version: "v1.13.7",
    bootId: host("cp").bootId,
    schematic: "613e1592b2da41ae5e265e8789429f22e121aab91cb4deb6bc3c0b6262961245",
    extensions: ["iscsi-tools", "util-linux-tools"],
    secureBoot: true,
    bootedWithUki: true,
    bootedEntry: "talos-v1.13.7.efi",
    platform: "nocloud",
  });
  expect(await machine("w").describe()).toMatchObject({
    role: "worker",
    schematic: undefined,
    bootedWithUki: false,
    bootedEntry: undefined,
  });
  expect([...host("cp").changes, ...host("w").changes]).toEqual([]);
});

test("Talos 1.10, which refuses to be asked for its booted entry, is described all the same", async () => {
  const { machine } = await startNodes({ cp: { version: "v1.10.9" } });
  expect(await machine("cp").describe()).toMatchObject({ version: "v1.10.9", bootedEntry: undefined });
});

test("facts from two boots are never mixed", async () => {
  const { machine, host } = await startNodes({ cp: {} });
  let boots = 0;
  Object.defineProperty(host("cp"), "bootId", { get: () => `boot-${boots++}` });
  await expect(machine("cp").describe()).rejects.toThrow(Unreachable);
});

test("a stale default boot entry shows as a next boot that switches", async () => {
  const variable = Buffer.concat([Buffer.from([7, 0, 0, 0]), Buffer.from("Talos-v1.11.5~2.efi\0", "utf16le")]);
  const files = { "/sys/firmware/efi/efivars/LoaderEntryDefault-4a67b082-0a4c-41cf-b6c7-440b29bb8c4f": variable };
  const { machine } = await startNodes({ cp: { files } });
  expect(await machine("cp").nextBoot()).toEqual({ version: "v1.11.5", switches: true });
});

test("a default boot entry is not believed on a node that did not boot through systemd-boot", async () => {
  const { machine, talos } = await startNodes({ cp: {} });
  const { efi } = talos.node("cp").bootloader;
  efi.setLoader("LoaderEntryDefault", "Talos-v1.13.9.efi");
  for (const name of ["LoaderEntrySelected", "StubInfo"]) efi.setLoader(name, "");
  expect(await machine("cp").nextBoot()).toBeUndefined();
  efi.setLoader("StubInfo", "systemd-stub 257");
  expect(await machine("cp").nextBoot()).toEqual({ version: "v1.13.9", switches: true });
});

test.each([
  ["booting", false, false],
  ["booting", true, false],
  ["running", false, false],
  ["running", true, true],
])("an image is kept only once Talos is running and ready: %s, %s", async (stage, ready, isKept) => {
  const { machine, talos, returned } = await startNodes({ cp: {} });
  await returned("cp", 0);
  talos.node("cp").setStage(stage, ready);
  expect(await machine("cp").bootConfirmed()).toBe(isKept);
});

test.each([
  ["3.7.0", "3.7.0"],
  ["unknown", undefined],
  ["", undefined],
])("etcd's storage version %j is read as %s", async (storageVersion, expected) => {
  const etcd = new TalosEtcd({ read: async () => ({ memberStatus: { errors: [], storageVersion } }) });
  expect((await etcd.status()).storageVersion).toBe(expected);
});

test.each([
  ["registry.k8s.io/etcd:v3.6.5", "3.6"],
  [`registry.invalid:5000/etcd:3.5.21-0@sha256:${"a".repeat(64)}`, "3.5"],
  ["registry.invalid:5000/etcd:latest", undefined],
])("the etcd image %s is of the minor %s", async (image, version) => {
  const yamlSpec = JSON.stringify({ image, extraArgs: { "experimental-x": "1" } });
  const etcd = new TalosEtcd({ read: async () => ({ resource: { spec: { yamlSpec } } }) });
  expect(await etcd.launch()).toEqual({ version, flags: ["experimental-x"] });
});

test("a service with no health check is told apart from an unhealthy one", async () => {
  const { machine } = await startNodes({
    cp: {},
    w: { services: { kubelet: "unhealthy", "ext-tailscale": "Waiting" } },
  });
  const services = await machine("w").services();
  expect(services).toContainEqual({ id: "apid", state: "Running", healthy: true });
  expect(services).toContainEqual({ id: "kubelet", state: "Running", healthy: false });
  expect(services).toContainEqual({ id: "ext-iscsid", state: "Running" });
  expect(services).toContainEqual({ id: "ext-tailscale", state: "Waiting" });
});

test("files are read byte for byte, and what is missing is undefined", async () => {
  const large = Buffer.alloc(300_000, Buffer.from([0, 255, 10, 13]));
  const { machine, host } = await startNodes({ cp: { files: { "/var/a/large": large, "/var/a/b/empty": "" } } });
  symlinkSync("large", join(host("cp").disk, "var/a/link"));
  const cp = machine("cp");

  expect((await cp.readFile("/var/a/large"))?.equals(large)).toBe(true);
  expect(await cp.readFile("/var/a/b/empty")).toEqual(Buffer.alloc(0));
  expect(await cp.readFile("/var/nothing")).toBeUndefined();
  await expect(cp.readFile("/var/a")).rejects.toThrow("regular file");

  expect(await cp.listFiles("/var/a")).toEqual([
    { path: "b", type: "directory", size: expect.any(Number) },
    { path: "large", type: "file", size: 300_000 },
    { path: "link", type: "symlink", size: 5, link: "large" },
  ]);
  expect((await cp.listFiles("/var/a", { recursive: true }))?.map(({ path }) => path)).toEqual([
    "b",
    "b/empty",
    "large",
    "link",
  ]);
  expect(await cp.listFiles("/var/nothing")).toBeUndefined();
  expect(await cp.listFiles("/var/a/large")).toBeUndefined();

  const copied = await cp.copyFolder("/var/a");
  expect([...copied.keys()].sort()).toEqual(["b/empty", "large"]);
  expect(copied.get("large")?.equals(large)).toBe(true);
  await expect(cp.copyFolder("/var/nothing")).rejects.toThrow("no such file");
});

test.each(["v1.11.6", "v1.13.7"])(
  "the machine config and the etcd quota are read in the form of %s",
  async (version) => {
    const { machine, talos } = await startNodes({ cp1: { version, etcdQuota: 8589934592 }, cp2: { version } });
    expect(await machine("cp1").config()).toBe(talos.node("cp1").config);
    expect([await machine("cp1").etcd.quota(), await machine("cp2").etcd.quota()]).toEqual([8 * 2 ** 30, 2 * 2 ** 30]);
  },
);

test("discovery lists the members, and is undefined where it is off", async () => {
  const { cluster, host } = await startNodes({ cp: { schematic: LONGHORN_SCHEMATIC }, w: {} });
  expect(await cluster.members()).toEqual([
    { hostname: "cp", role: "controlplane", addresses: [host("cp").address] },
    { hostname: "w", role: "worker", addresses: [host("w").address] },
  ]);
  Object.assign(host("cp").spec, { discovery: false });
  expect(await cluster.members()).toBeUndefined();
});

test("an installer's output is joined into lines before addresses are taken out, and only its end is kept", () => {
  const onLine = vi.fn();
  const transcript = new Transcript(onLine);
  transcript.write("early\n".repeat(5_000));
  transcript.write("dial 192.0.");
  transcript.write("2.7:2379 and [2001:db8::7]:2379\nError: no newline");
  const output = transcript.finish();
  expect(output.length).toBeLessThanOrEqual(8_000);
  expect(output).toMatch(/early\ndial <address>:2379 and \[<address>\]:2379\nError: no newline$/);
  expect(onLine).toHaveBeenLastCalledWith("Error: no newline");
});
