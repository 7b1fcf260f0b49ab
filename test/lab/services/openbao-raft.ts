// Real OpenBao servers in one Raft cluster. Each keeps its disk and its address through restarts.
import { type ChildProcess, execFile } from "node:child_process";
import { once } from "node:events";
import { closeSync, mkdirSync, openSync, writeFileSync } from "node:fs";
import type { IncomingMessage, ServerResponse } from "node:http";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { promisify } from "node:util";
import type { LabContext } from "../context";
import { reservePort } from "../ports";
import { suppliedProgram } from "../supplied";
import type { Keys } from "./openbao-server";

type Lab = Pick<LabContext, "directory" | "life" | "processes">;

interface Member {
  url: string;
  config: string;
  process?: ChildProcess;
  /** Starts and stops happen in the order in which they were asked for. */
  queue: Promise<unknown>;
}

export class RaftCluster {
  /** What `bao operator init -format=json` printed. */
  initOutput = "";
  keys!: Keys;
  private starting = 0;
  private readonly members = new Map<string, Member>();

  private constructor(private readonly lab: Lab) {}

  /** Resolves when every member is unsealed and votes. */
  static async found(lab: Lab, names: string[]): Promise<RaftCluster> {
    const cluster = new RaftCluster(lab);
    for (const name of names) await cluster.declare(name);
    const [first, ...others] = names as [string, ...string[]];
    await cluster.start(first);
    await cluster.initialise(first);
    await cluster.unseal(first);
    await Promise.all(others.map((name) => cluster.start(name).then(() => cluster.unseal(name))));
    await lab.life.until("OpenBao's replicas to vote", async () => {
      const { data } = await cluster.call(first, "storage/raft/configuration");
      return data?.config.servers.filter(({ voter }: { voter: boolean }) => voter).length === names.length;
    });
    return cluster;
  }

  get isStarting(): boolean {
    return this.starting > 0;
  }

  url(name: string): string {
    return this.members.get(name)!.url;
  }

  /** Stands for a pod's server, which is restarted if it is to be `sealed`. Its state is read off its answers. */
  run(name: string, sealed: boolean, onUnsealed: () => void) {
    if (sealed) {
      this.stop(name);
      this.starting++;
      this.enqueue(name, () => this.start(name).finally(() => this.starting--));
    }
    const replica = {
      sealed,
      handle: async (request: IncomingMessage, response: ServerResponse): Promise<void> => {
        try {
          const body = (await text(request)) || undefined;
          const answer = await fetch(this.url(name) + request.url, { method: request.method, body });
          const content = await answer.text();
          if (replica.sealed && content.includes('"sealed":false')) {
            replica.sealed = false;
            onUnsealed();
          }
          response.writeHead(answer.status, { "content-type": "application/json" }).end(content);
        } catch {
          response.destroy();
        }
      },
    };
    return replica;
  }

  stop(name: string): void {
    this.enqueue(name, async () => {
      const { process } = this.members.get(name)!;
      if (process?.kill()) await once(process, "exit");
    });
  }

  async call(name: string, path: string, body?: object) {
    const headers = { "x-vault-token": this.keys?.rootToken ?? "" };
    const request = { method: body ? "PUT" : "GET", body: JSON.stringify(body), headers };
    const answer = await fetch(`${this.url(name)}/v1/sys/${path}`, request).catch(() => undefined);
    return JSON.parse((await answer?.text()) || "{}");
  }

  private enqueue(name: string, work: () => unknown): void {
    const member = this.members.get(name)!;
    member.queue = member.queue.then(() => this.lab.life.background(work));
  }

  private async declare(name: string): Promise<void> {
    const reserve = async () => `127.0.0.1:${await reservePort("127.0.0.1")}`;
    const [address, cluster_address] = [await reserve(), await reserve()];
    const path = join(this.lab.directory, name);
    const [leader] = this.members.values();
    const retry_join = leader && [{ leader_api_addr: leader.url }];
    const member = { url: `http://${address}`, config: `${path}.json`, queue: Promise.resolve() };
    const config = {
      api_addr: member.url,
      cluster_addr: `https://${cluster_address}`,
      listener: [{ tcp: { address, cluster_address, tls_disable: true } }],
      storage: {
        raft: { path, node_id: name, retry_join, performance_multiplier: 1, autopilot_reconcile_interval: "3s" },
      },
    };
    mkdirSync(path);
    writeFileSync(member.config, JSON.stringify(config));
    this.members.set(name, member);
  }

  private async start(name: string): Promise<void> {
    const member = this.members.get(name)!;
    // Not as a daemon, whose exit would fail a lab that is still starting.
    const log = openSync(join(this.lab.directory, "logs", `${name}.log`), "a");
    const args = ["server", `-config=${member.config}`];
    member.process = this.lab.processes.spawn(suppliedProgram("bao")!, args, { stdio: ["ignore", log, log], env: {} });
    closeSync(log);
    await this.lab.life.until(`${name} to answer`, async () => {
      if (member.process!.exitCode) throw new Error(`bao will not start:\n${this.lab.processes.logTail(name)}`);
      return (await this.call(name, "seal-status")).type;
    });
  }

  private async initialise(name: string): Promise<void> {
    const env = { BAO_ADDR: this.url(name), HOME: this.lab.directory };
    const { stdout } = await promisify(execFile)(suppliedProgram("bao")!, ["operator", "init", "-format=json"], {
      env,
    });
    const printed = JSON.parse(stdout) as { unseal_keys_hex: string[]; unseal_threshold: number; root_token: string };
    const shares = printed.unseal_keys_hex.map((share) => Buffer.from(share, "hex"));
    this.initOutput = stdout;
    this.keys = { shares, threshold: printed.unseal_threshold, rootToken: printed.root_token };
  }

  private async unseal(name: string): Promise<void> {
    const { life } = this.lab;
    await life.until(`${name} to find its cluster`, async () => (await this.call(name, "seal-status")).initialized);
    for (const share of this.keys.shares.slice(0, this.keys.threshold))
      await this.call(name, "unseal", { key: share.toString("hex") });
    await life.until(`${name} to know its leader`, async () => (await this.call(name, "leader")).leader_address);
  }
}
