// Simulated Flatcar nodes. spec.ts lists the keys and faults that a scenario can give one.
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { quote } from "shlex";
import type { LabContext } from "../context";
import type { Host, OperatingSystems } from "../host";
import { reservePort } from "../ports";
import { onPath } from "../tools";
import { etcdPod, execInEtcd } from "./etcd-pod";
import { FlatcarNode } from "./node";
import { newKey } from "./sshd";

export interface FlatcarNodes extends OperatingSystems {
  /** Every node listens on this port of its own address. */
  readonly port: number;
  /** What the lab's `ssh` reads in place of the user's own files. */
  readonly files: { config: string; knownHosts: string; key: string };
  /** For a look at `slots`, `running`, `commands` or `sshd`. */
  node(name: string): FlatcarNode;
  /** Rewrites known_hosts with the keys that the nodes have now. */
  trustHostKeys(): void;
}

export default async function startFlatcar(hosts: Host[], directory: string, lab?: LabContext): Promise<FlatcarNodes> {
  const ssh = onPath("ssh");
  if (!ssh) throw new Error("A Flatcar lab needs OpenSSH's ssh on PATH.");
  const port = await reservePort(...hosts.map(({ address }) => address));
  const userKey = newKey();
  const nodes = hosts.map((host) => new FlatcarNode(host, port, userKey, lab));
  const [config, knownHosts, key, bin] = ["config", "known_hosts", "id_ecdsa", "bin"].map((name) =>
    join(directory, name),
  );

  function node(name: string): FlatcarNode {
    const found = nodes.find(({ host }) => host.name === name);
    if (!found) throw new Error(`The lab has no Flatcar node named ${name}.`);
    return found;
  }

  function trustHostKeys(): void {
    const lines = nodes.map(({ host, sshd }) => `[${host.address}]:${port} ${sshd.hostKey.public}\n`);
    writeFileSync(knownHosts, lines.join(""));
  }

  trustHostKeys();
  writeFileSync(key, userKey.private, { mode: 0o600 });
  const settings = [
    ...hosts.map(({ name, address }) => `Host ${name} ${address}\n  HostName ${address}\n  ProxyCommand none`),
    "Host *",
    // Whatever a scenario names, nothing but the lab's nodes can be reached.
    "  ProxyCommand false",
    `  Port ${port}`,
    "  User core",
    `  IdentityFile "${key}"`,
    "  IdentitiesOnly yes",
    "  IdentityAgent none",
    `  UserKnownHostsFile "${knownHosts}"`,
    "  GlobalKnownHostsFile /dev/null\n",
  ];
  writeFileSync(config, settings.join("\n"));
  mkdirSync(bin);
  writeFileSync(join(bin, "ssh"), `#!/bin/sh\nexec ${quote(ssh)} -F ${quote(config)} "$@"\n`, { mode: 0o755 });

  lab?.power.on("wipe", ({ host }) => node(host.name).reinstall());
  lab?.containers.serve({
    matches: ({ metadata }) => metadata.namespace === "kube-system" && metadata.labels?.component === "etcd",
    exec: (pod, command) => execInEtcd(lab, node(pod.spec!.nodeName!), command),
  });

  return {
    env: { PATH: bin },
    port,
    files: { config, knownHosts, key },
    node,
    trustHostKeys,
    async boot() {
      const boot = async (each: FlatcarNode) => {
        if (each.host.role === "controlplane")
          await each.host.setStaticPod("etcd", etcdPod(each, lab?.scenario.etcd.quotaBytes));
        await each.boot();
      };
      await Promise.all(nodes.map(boot));
    },
    powerCycle: (name) => node(name).powerCycle(),
    reinstall: (name) => node(name).powerCycle(),
    async stop() {
      for (const each of nodes) each.halt();
    },
  };
}
