// Simulated Talos nodes. spec.ts lists the keys and faults that a scenario can give one.
import { rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import type { LabContext } from "../context";
import type { Host, OperatingSystems, StartOperatingSystems } from "../host";
import { reservePort } from "../ports";
import { type Registries, startRegistries } from "../services/registries";
import { Apid } from "./apid";
import { EtcdVersion } from "./etcd-version";
import { TalosNode } from "./node";
import { Authority } from "./pki";
import { Registry } from "./registry";
import { talosSpec } from "./spec";

export { schematicId } from "./registry";

export interface TalosNodes extends OperatingSystems {
  /** Every node listens on this port of its own address. */
  readonly port: number;
  readonly authority: Authority;
  readonly registries?: Registries;
  /** For a look at `bootloader.slots`, `bootloader.next`, `boots`, `version` or `config`. */
  node(name: string): TalosNode;
  /** The power button: for a node that hangs or has stayed down. */
  powerCycle(name: string): Promise<void>;
  /** Wipes /var and both boot slots, then boots the scenario's image. To leave the cluster too, use the lab's `wipeNode`. */
  reinstall(name: string, version?: string): Promise<void>;
}

export const startTalos = (async (hosts: Host[], directory: string, lab?: LabContext): Promise<TalosNodes> => {
  const port = lab?.scenario.talosPort ?? (await reservePort(...hosts.map(({ address }) => address)));
  const authority = new Authority(join(directory, "talos-pki"));
  const registry = new Registry(
    hosts.map(({ spec }) => talosSpec.parse(spec)),
    lab?.scenario.registries,
    lab?.scenario.missingImages,
  );
  const registries = lab && (await startRegistries(registry, lab.pki, directory));
  const nodes: TalosNode[] = [];
  const etcdVersion = new EtcdVersion(nodes);
  nodes.push(...hosts.map((host) => new TalosNode(host, registry, etcdVersion, lab?.scenario.kubernetes ?? "v1.34.3")));
  for (const node of nodes) {
    const apid = new Apid(node, { nodes, etcdVersion, lab }, port, authority);
    node.onPower = () => apid.followPower();
  }
  lab?.power.on("wipe", ({ host }) => node(host.name).erase());

  const talosconfig = join(directory, "talosconfig");
  const endpoints = hosts.filter(({ role }) => role === "controlplane").map(({ address }) => `${address}:${port}`);
  writeFileSync(talosconfig, authority.talosconfig("os:admin", endpoints), { mode: 0o600 });

  function node(name: string): TalosNode {
    const found = nodes.find(({ host }) => host.name === name);
    if (!found) throw new Error(`The lab has no Talos node named ${name}.`);
    return found;
  }

  return {
    env: { TALOSCONFIG: talosconfig, ...registries?.env },
    registries,
    port,
    authority,
    node,
    async boot() {
      await Promise.all(nodes.map((each) => each.kubernetes.renderStaticPods().then(() => each.powerOn())));
    },
    async powerCycle(name) {
      await node(name).powerOff();
      await node(name).boot("firmware");
    },
    async reinstall(name, version) {
      const wiped = node(name);
      await wiped.powerOff();
      rmSync(join(wiped.host.disk, "var"), { recursive: true, force: true });
      wiped.erase(version);
      await wiped.boot("firmware");
    },
    async stop() {
      registries?.stop();
      await Promise.all(nodes.map((each) => each.retire()));
    },
  };
}) satisfies StartOperatingSystems;
