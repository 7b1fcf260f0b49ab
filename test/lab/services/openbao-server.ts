// One OpenBao server's seal, after v2.6's handleSysUnseal and SealManager. It keeps no secrets but the shares.
import { randomBytes } from "node:crypto";
import type { IncomingMessage, ServerResponse } from "node:http";
import { json } from "node:stream/consumers";

const KEY_BYTES = { least: 16, most: 32 };
const SHARE_OVERHEAD = 1;

export interface Keys {
  shares: Buffer[];
  threshold: number;
  rootToken: string;
}

export function newKeys(count = 5, threshold = 3): Keys {
  const shares = Array.from({ length: count }, () => randomBytes(KEY_BYTES.most + SHARE_OVERHEAD));
  return { shares, threshold, rootToken: `s.${randomBytes(12).toString("hex")}` };
}

/** What `bao operator init -format=json` prints. */
export function initOutput({ shares, threshold, rootToken }: Keys): string {
  const output = {
    unseal_keys_b64: shares.map((share) => share.toString("base64")),
    unseal_keys_hex: shares.map((share) => share.toString("hex")),
    unseal_shares: shares.length,
    unseal_threshold: threshold,
    recovery_keys_b64: [],
    recovery_keys_hex: [],
    recovery_keys_shares: 0,
    recovery_keys_threshold: 0,
    root_token: rootToken,
  };
  return `${JSON.stringify(output, null, 2)}\n`;
}

export class OpenBaoServer {
  sealed = true;
  initialized = true;
  type = "shamir";
  /** Takes the shares and stays sealed, as a Raft follower does until its keyring has arrived. */
  joining = false;
  collected: Buffer[] = [];
  sharesReceived = 0;

  constructor(
    private readonly keys: Keys,
    private readonly onUnsealed?: () => void,
  ) {}

  readonly handle = async (request: IncomingMessage, response: ServerResponse): Promise<void> => {
    const send = (status: number, body: object) =>
      void response.writeHead(status, { "content-type": "application/json" }).end(JSON.stringify(body));
    if (request.url === "/v1/sys/seal-status") return send(request.method === "GET" ? 200 : 405, this.status());
    if (request.url !== "/v1/sys/unseal") return send(404, { errors: [] });
    if (request.method !== "PUT" && request.method !== "POST") return send(405, { errors: [] });
    const refusal = this.unseal((await json(request).catch(() => ({}))) as { key?: string; reset?: boolean });
    return refusal ? send(400, { errors: [refusal] }) : send(200, this.status());
  };

  private status(): object {
    const { type, initialized, sealed, keys } = this;
    const counts = { t: keys.threshold, n: keys.shares.length, progress: this.collected.length };
    return { type, initialized, sealed, ...counts, nonce: "", version: "2.6.2", migration: false };
  }

  private unseal({ key, reset }: { key?: string; reset?: boolean }): string | undefined {
    if (reset) {
      this.collected = [];
      return this.sealed ? undefined : "vault is unsealed";
    }
    if (!key) return "no key was given";
    this.sharesReceived++;
    if (!this.initialized) return "not initialized";
    if (!this.sealed) return undefined;
    const fits = ({ length }: Buffer) => length >= KEY_BYTES.least && length <= KEY_BYTES.most + SHARE_OVERHEAD;
    const asHex = Buffer.from(/^([0-9a-f]{2})+$/i.test(key) ? key : "", "hex");
    const share = fits(asHex) ? asHex : Buffer.from(key, "base64");
    if (!fits(share)) return "invalid key: wrong length";
    if (this.collected.some((earlier) => earlier.equals(share))) return undefined;
    if (this.collected.push(share) < this.keys.threshold) return undefined;

    const areGenuine = this.collected.every((part) => this.keys.shares.some((real) => real.equals(part)));
    this.collected = [];
    if (!areGenuine) return "invalid key: cipher: message authentication failed";
    this.sealed = this.joining;
    if (!this.sealed) this.onUnsealed?.();
    return undefined;
  }
}
