// One OpenBao server's seal, answering as v2.6.2 does. It keeps no secrets but the shares.
import { randomBytes, randomUUID } from "node:crypto";
import type { IncomingMessage, ServerResponse } from "node:http";
import { json } from "node:stream/consumers";

const KEY_BYTES = { least: 16, most: 32 };
const SHARE_BYTES = KEY_BYTES.most + 1;

export interface Keys {
  shares: Buffer[];
  threshold: number;
  rootToken: string;
}

export function newKeys(count = 5, threshold = 3): Keys {
  // The last byte is the share's place on the polynomial.
  const shares = Array.from({ length: count }, (_, index) => Buffer.of(...randomBytes(KEY_BYTES.most), index + 1));
  return { shares, threshold, rootToken: `s.${randomBytes(12).toString("hex")}` };
}

/** What `bao operator init -format=json` prints. */
export function initOutput({ shares, threshold, rootToken }: Keys): string {
  const output = {
    unseal_keys_b64: shares.map((share) => share.toString("base64")),
    unseal_keys_hex: shares.map((share) => share.toString("hex")),
    unseal_shares: shares.length,
    unseal_threshold: threshold,
    recovery_keys_b64: null,
    recovery_keys_hex: null,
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
  /** Has an empty disk. It takes the shares, and stays sealed until the leader has sent its keyring. */
  joining = false;
  /** Without a leader it is unsealed all the same, and serves nothing. */
  knowsLeader = (): boolean => true;
  collected: Buffer[] = [];
  sharesReceived = 0;
  /** A joining server that was given a wrong share answers nothing until it restarts. */
  readonly unanswered: ServerResponse[] = [];
  private isHung = false;
  private nonce = "";

  constructor(
    private readonly keys: Keys,
    private readonly onUnsealed?: () => void,
  ) {}

  readonly handle = async (request: IncomingMessage, response: ServerResponse): Promise<void> => {
    const body = (await json(request).catch(() => ({}))) as Unseal;
    const [status, answer] = this.answer(request.method!, request.url!, body);
    if (this.isHung) this.unanswered.push(response);
    else response.writeHead(status, { "content-type": "application/json" }).end(JSON.stringify(answer));
  };

  private answer(method: string, path: string, body: Unseal): [number, object] {
    if (path === "/v1/sys/unseal") {
      if (method !== "PUT" && method !== "POST") return [405, { errors: [] }];
      const refusal = this.unseal(body);
      return refusal ? [400, { errors: [refusal] }] : [200, this.status()];
    }
    if (path !== "/v1/sys/seal-status" && path !== "/v1/sys/leader") return [403, { errors: ["permission denied"] }];
    if (method !== "GET") return [405, { errors: [] }];
    if (path === "/v1/sys/seal-status") return [200, this.status()];
    if (this.sealed) return [503, { errors: ["Vault is sealed"] }];
    return [200, { ha_enabled: true, ...(this.knowsLeader() && { leader_address: "http://openbao.invalid:8200" }) }];
  }

  private status(): object {
    const { type, initialized, sealed, keys } = this;
    const progress = this.collected.length;
    const counts = initialized ? { t: keys.threshold, n: keys.shares.length } : { t: 0, n: 0 };
    const fixed = { recovery_seal: false, version: "2.6.2", migration: false, storage_type: "raft" };
    return { type, initialized, sealed, ...counts, progress, nonce: progress > 0 ? this.nonce : "", ...fixed };
  }

  private unseal({ key, reset }: Unseal): string | undefined {
    if (reset) {
      this.collected = [];
      return this.sealed ? undefined : "vault is unsealed";
    }
    if (!key) return "'key' must be specified in request body as JSON, or 'reset' set to true";
    this.sharesReceived++;
    const share = decodeShare(key);
    if (!share) return "'key' must be a valid hex or base64 string";
    if (!this.initialized) return "Vault is not initialized";
    if (!this.sealed) return undefined;
    if (share.length < KEY_BYTES.least) return `invalid key: key is shorter than minimum ${KEY_BYTES.least} bytes`;
    if (share.length > SHARE_BYTES) return `invalid key: key is longer than maximum ${SHARE_BYTES} bytes`;
    if (this.collected.some((earlier) => earlier.equals(share))) return undefined;
    if (this.collected.length === 0) this.nonce = randomUUID();
    return this.collected.push(share) < this.keys.threshold ? undefined : this.combine(this.collected.splice(0));
  }

  private combine(parts: Buffer[]): string | undefined {
    const cannot = "invalid key: failed to compute combined key";
    if (parts.some(({ length }) => length !== parts[0]!.length)) return `${cannot}: all parts must be the same length`;
    if (new Set(parts.map((part) => part.at(-1))).size < parts.length) return `${cannot}: duplicate part detected`;
    if (!parts.every((part) => this.keys.shares.some((real) => real.equals(part)))) {
      this.isHung = this.joining;
      return "unable to retrieve stored keys: invalid key: failed to decrypt keys from storage: cipher: message authentication failed";
    }
    this.sealed = this.joining;
    if (!this.sealed) this.onUnsealed?.();
    return undefined;
  }
}

interface Unseal {
  key?: string;
  reset?: boolean;
}

function decodeShare(text: string): Buffer | undefined {
  const asHex = Buffer.from(/^([0-9a-f]{2})+$/i.test(text) ? text : "", "hex");
  if (asHex.length >= KEY_BYTES.least && asHex.length <= SHARE_BYTES) return asHex;
  return /^[a-z0-9+/]*={0,2}$/i.test(text) && text.length % 4 === 0 ? Buffer.from(text, "base64") : undefined;
}
