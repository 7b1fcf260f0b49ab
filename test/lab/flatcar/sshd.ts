// A node's SSH server.
import { createServer, type Server, type Socket } from "node:net";
import ssh2 from "ssh2";
import { listen } from "../ports";
import type { FlatcarNode } from "./node";
import { startShell } from "./shell";

export interface KeyPair {
  public: string;
  private: string;
}

/** OpenSSH's default. */
const MAX_SESSIONS = 10;

export const newKey = (): KeyPair => ssh2.utils.generateKeyPairSync("ecdsa", { bits: 256 });

export class Sshd {
  hostKey = newKey();
  logins = 0;
  private listener?: Server;
  private readonly sockets = new Set<Socket>();

  constructor(
    private readonly node: FlatcarNode,
    private readonly port: number,
    private readonly authorized: KeyPair,
  ) {}

  async start(): Promise<void> {
    if (this.listener) return;
    this.listener = createServer({ noDelay: true }, (socket) => {
      this.sockets.add(socket.on("close", () => this.sockets.delete(socket)));
      new ssh2.Server({ hostKeys: [this.hostKey.private] }, (client) => this.serve(client)).injectSocket(socket);
    });
    await listen(this.listener, this.node.host.address, this.port);
  }

  stop(): void {
    this.listener?.close();
    this.listener = undefined;
    this.cutConnections();
  }

  cutConnections(): void {
    for (const socket of this.sockets) socket.destroy();
  }

  /** Open connections hear nothing more and are not closed, as when a machine loses power. */
  freezeConnections(): void {
    for (const socket of this.sockets) socket.removeAllListeners("data");
  }

  private serve(client): void {
    const key = ssh2.utils.parseKey(this.authorized.public);
    let sessions = 0;
    client.on("error", () => client.end());
    client.on("ready", () => this.logins++);
    client.on("authentication", (attempt) => {
      const isOurs = attempt.method === "publickey" && attempt.key.data.equals(key.getPublicSSH());
      const isProven = isOurs && (!attempt.signature || key.verify(attempt.blob, attempt.signature) === true);
      if (isProven && attempt.username === "core") attempt.accept();
      else attempt.reject(["publickey"]);
    });
    client.on("session", (accept, reject) => {
      if (sessions === MAX_SESSIONS) return reject();
      sessions++;
      accept().once("exec", (start, _, { command }) => void this.execute(start(), command, () => sessions--));
    });
  }

  private async execute(channel, command: string, onEnd: () => void): Promise<void> {
    channel.on("error", () => undefined);
    await this.node.lab?.atCall?.(command, "before");
    if (!this.listener) return;
    this.node.writeLiveFiles();
    const shell = startShell(this.node, command);
    const [stdin, stdout, stderr] = [shell.stdin!, shell.stdout!, shell.stderr!];
    for (const stream of [channel.stderr, stdin]) stream.on("error", () => undefined);
    channel.pipe(stdin);
    stdout.pipe(channel, { end: false });
    stderr.pipe(channel.stderr, { end: false });
    // With no terminal there is no SIGHUP: a command only finds its pipes closed.
    channel.on("close", () => [stdin, stdout, stderr].forEach((pipe) => pipe.destroy()));
    shell.on("close", async (code) => {
      await this.node.lab?.atCall?.(command, "after");
      onEnd();
      channel.exit(code ?? 255);
      channel.end();
    });
  }
}
