// Simulated Talos nodes. spec.ts lists the keys and faults that a scenario can give one.
import { once } from "node:events";
import { rmSync, writeFileSync } from "node:fs";
import { type AddressInfo, createServer } from "node:net";
import { join } from "node:path";
import type { Host, OperatingSystems, StartOperatingSystems } from "../host";
import { Apid } from "./apid";
import { Bootloader } from "./bootloader";
import { TalosNode } from "./node";
import { Authority } from "./pki";
import { Registry } from "./registry";
import { talosSpec } from "./spec";

export { schematicId } from "./registry";

const POWER_POLL_INTERVAL = 100;

export interface TalosNodes extends OperatingSystems {
  /** Every node listens on this port of its own address. */
  readonly port: number;
  readonly authority: Authority;
  /** For a look at `bootloader.slots`, `bootloader.next`, `boots`, `version` or `config`. */
  node(name: string): TalosNode;
  /** The power button: for a node that hangs or has stayed down. */
  powerCycle(name: string): Promise<void>;
  /** Wipes /var and both boot slots, then boots the scenario's image, or that image at another version. */
  reinstall(name: string, version?: string): Promise<void>;
}

export async function freePort(address: string): Promise<number> {
  const server = createServer().listen(0, address);
  await once(server, "listening");
  const { port } = server.address() as AddressInfo;
  await once(server.close(), "close");
  return port;
}

export const startTalos = (async (hosts: Host[], directory: string): Promise<TalosNodes> => {
  const port = await freePort(hosts[0]!.address);
  const authority = new Authority(join(directory, "talos-pki"));
  const registry = new Registry(hosts.map(({ spec }) => talosSpec.parse(spec)));
  const nodes = hosts.map((host) => new TalosNode(host, registry));
  for (const node of nodes) {
    const apid = new Apid(node, nodes, port, authority);
    node.onPower = () => apid.followPower();
  }
  // A test may also pull a host's plug without telling its operating system.
  const powerWatch = setInterval(() => nodes.forEach((node) => void node.onPower()), POWER_POLL_INTERVAL).unref();

  const talosconfig = join(directory, "talosconfig");
  const endpoints = hosts.filter(({ role }) => role === "controlplane").map(({ address }) => `${address}:${port}`);
  writeFileSync(talosconfig, authority.talosconfig("os:admin", endpoints), { mode: 0o600 });

  function node(name: string): TalosNode {
    const found = nodes.find(({ host }) => host.name === name);
    if (!found) throw new Error(`The lab has no Talos node named ${name}.`);
    return found;
  }

  return {
    env: { TALOSCONFIG: talosconfig },
    port,
    authority,
    node,
    async boot() {
      await Promise.all(nodes.map((each) => each.powerOn()));
    },
    async powerCycle(name) {
      await node(name).powerOff();
      await node(name).boot("firmware");
    },
    async reinstall(name, version) {
      const wiped = node(name);
      const { host, spec } = wiped;
      await wiped.powerOff();
      rmSync(join(host.disk, "var"), { recursive: true, force: true });
      wiped.images.clear();
      wiped.bootloader.efi?.setLoader("LoaderEntryDefault", "");
      wiped.bootloader = new Bootloader(
        host,
        spec.firmware,
        registry.imageFor({ ...spec, version: version ?? spec.version }),
      );
      await wiped.powerOn();
    },
    async stop() {
      clearInterval(powerWatch);
      await Promise.all(nodes.map((each) => each.retire()));
    },
  };
}) satisfies StartOperatingSystems;
