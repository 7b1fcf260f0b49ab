// Real etcd, one member for each control-plane node.
import type { ChildProcess } from "node:child_process";
import { once } from "node:events";
import { rmSync } from "node:fs";
import { connect, createServer, type Socket } from "node:net";
import { join } from "node:path";
import type { Lifetime } from "../lifetime";
import { listen, reservePort } from "../ports";
import type { Processes } from "../processes";
import type { Scenario } from "../scenario";

interface Member {
  name: string;
  address: string;
  clientUrl: string;
  peerUrl: string;
  /** The flags that say which cluster an empty member belongs to. */
  bootstrap: string[];
  process?: ChildProcess;
  /** Since when it has been a voter that knows its leader. */
  servingSince?: number;
  links: Set<Socket>;
}

interface Listed {
  ID: string;
  name?: string;
  peerURLs: string[];
  isLearner?: boolean;
}

interface Setting {
  bin: string;
  directory: string;
  life: Lifetime;
  processes: Processes;
  scenario: Scenario;
}

export class Etcd {
  private readonly members = new Map<string, Member>();

  constructor(private readonly lab: Setting) {}

  async declare(name: string, address: string): Promise<void> {
    const url = async () => `http://${address}:${await reservePort(address)}`;
    this.members.set(name, {
      name,
      address,
      clientUrl: await url(),
      peerUrl: await url(),
      bootstrap: [],
      links: new Set(),
    });
  }

  url(name: string): string | undefined {
    return this.members.get(name)?.clientUrl;
  }

  /** Starts the first members. The URL that it gives always leads to one that serves, as each node's own API server would. */
  async found(names: string[]): Promise<string> {
    const peers = names.map((name) => `${name}=${this.member(name).peerUrl}`).join();
    for (const name of names) {
      this.member(name).bootstrap = [`--initial-cluster=${peers}`];
      void this.start(name);
    }
    const relay = createServer({ noDelay: true }, (socket) => void this.lab.life.background(() => this.relay(socket)));
    this.lab.life.signal.addEventListener("abort", () => relay.close());
    return `http://127.0.2.2:${await listen(relay, "127.0.2.2")}`;
  }

  /** Resolves when the member serves, or has exited. */
  async start(name: string): Promise<void> {
    const member = this.member(name);
    if (member.process) return;
    const { quotaBytes, metricsPort } = this.lab.scenario.etcd;
    const child = this.lab.processes.daemon(`etcd-${name}`, join(this.lab.bin, "etcd"), [
      `--name=${name}`,
      `--data-dir=${this.dataDirectory(name)}`,
      `--listen-client-urls=${member.clientUrl}`,
      `--advertise-client-urls=${member.clientUrl}`,
      `--listen-peer-urls=${member.peerUrl}`,
      `--initial-advertise-peer-urls=${member.peerUrl}`,
      ...member.bootstrap,
      ...["--pre-vote", "--unsafe-no-fsync", "--logger=zap", "--log-level=warn"],
      ...(quotaBytes ? [`--quota-backend-bytes=${quotaBytes}`] : []),
      ...(metricsPort ? [`--listen-metrics-urls=http://${member.address}:${metricsPort}`] : []),
    ]);
    member.process = child;
    child.once("exit", () => {
      member.process = undefined;
      this.withdraw(member);
    });
    const hasEnded = () => member.process !== child || child.killed;
    const serves = async () => {
      const status = await this.call<{ leader?: string; isLearner?: boolean }>(member, "maintenance/status");
      if (status?.leader && !status.isLearner && !hasEnded()) member.servingSince = Date.now();
      return member.servingSince ?? hasEnded();
    };
    await this.lab.life.background(() => this.lab.life.until(`etcd on ${name}`, serves, Infinity));
  }

  /** SIGTERM lets a leader hand over first, as in an orderly shutdown. */
  async stop(name: string, signal: "SIGTERM" | "SIGKILL"): Promise<void> {
    const member = this.members.get(name);
    const child = member?.process;
    if (!member || !child) return;
    this.withdraw(member);
    child.kill(signal);
    const impatience = setTimeout(() => child.kill("SIGKILL"), 1500);
    await once(child, "exit");
    clearTimeout(impatience);
  }

  /** Whether the cluster has quorum now, and would lose it without this member. */
  async isNeededForQuorum(name: string): Promise<boolean> {
    const member = this.members.get(name);
    if (!member?.process) return false;
    const voters = (await this.list())?.filter(({ isLearner }) => !isLearner) ?? [];
    const running = [...this.members.values()].filter(
      ({ process, peerUrl }) => process && voters.some(({ peerURLs }) => peerURLs.includes(peerUrl)),
    );
    return running.includes(member) && running.length === Math.floor(voters.length / 2) + 1;
  }

  /** Adds an empty member as a learner, and promotes it once it has caught up. */
  async join(name: string): Promise<void> {
    const member = this.member(name);
    const isOurs = ({ peerURLs }: Listed) => peerURLs.includes(member.peerUrl);
    if ((await this.list())?.some(isOurs)) throw new Error(`etcd still lists ${name} as a member. Remove that first.`);
    let listed: Listed[] | undefined;
    const add = async () => {
      const request = { peerURLs: [member.peerUrl], isLearner: true };
      listed = (await this.call<{ members: Listed[] }>(this.serving(), "cluster/member/add", request))?.members;
      return listed;
    };
    await this.lab.life.until(`etcd to accept ${name} as a learner`, add, 30_000);
    const peers = listed!.map((peer) => `${isOurs(peer) ? name : peer.name}=${peer.peerURLs[0]}`).join();
    member.bootstrap = [`--initial-cluster=${peers}`, "--initial-cluster-state=existing"];
    const started = this.start(name);
    const promote = () => this.call(this.serving(), "cluster/member/promote", { ID: listed!.find(isOurs)!.ID });
    await this.lab.life.until(`etcd to promote ${name}`, promote, 30_000);
    await started;
  }

  erase(name: string): void {
    rmSync(this.dataDirectory(name), { recursive: true, force: true });
  }

  private async list(): Promise<Listed[] | undefined> {
    return (await this.call<{ members: Listed[] }>(this.serving(), "cluster/member/list"))?.members;
  }

  private async relay(client: Socket): Promise<void> {
    client.on("error", () => client.destroy());
    await this.lab.life.until("an etcd member", () => this.serving() ?? client.destroyed, Infinity);
    const member = this.serving();
    if (!member || client.destroyed) return void client.destroy();
    const upstream = connect({ host: member.address, port: Number(new URL(member.clientUrl).port), noDelay: true });
    member.links.add(upstream);
    upstream.on("error", () => upstream.destroy());
    upstream.on("close", () => {
      member.links.delete(upstream);
      client.destroy();
    });
    client.on("close", () => upstream.destroy());
    client.pipe(upstream).pipe(client);
  }

  /** The member that started last, which a roll has usually finished with. */
  private serving(): Member | undefined {
    const serving = [...this.members.values()].filter(({ servingSince }) => servingSince);
    return serving.sort((a, b) => b.servingSince! - a.servingSince!)[0];
  }

  private withdraw(member: Member): void {
    member.servingSince = undefined;
    for (const link of member.links) link.destroy();
  }

  private async call<Reply>(member: Member | undefined, method: string, request = {}): Promise<Reply | undefined> {
    if (!member) return undefined;
    const options = { method: "POST", body: JSON.stringify(request), signal: AbortSignal.timeout(5000) };
    return fetch(`${member.clientUrl}/v3/${method}`, options)
      .then(async (response) => {
        const reply = (await response.json()) as Reply;
        return response.ok ? reply : undefined;
      })
      .catch(() => undefined);
  }

  private member(name: string): Member {
    return this.members.get(name)!;
  }

  private dataDirectory(name: string): string {
    return join(this.lab.directory, "etcd", name);
  }
}
