import { resolve } from "node:path";
import { execaSync } from "execa";

export const CIPHERTEXT = "ENC[AES256_GCM,";
/** Long enough for a passphrase, or a touch of a hardware key. */
export const DECRYPTION_TIMEOUT = 120_000;
const NO_KEY = 128;

/** A failure gives its reason and fix. What sops prints is left out, since it can quote the file. */
export function decrypt(path: string): { text: string } | { failure: string } {
  const flags = ["--decrypt", "--input-type", "yaml", "--output-type", "yaml"];
  const sops = execaSync("sops", [...flags, resolve(path)], { reject: false, timeout: DECRYPTION_TIMEOUT });
  if (sops.code === "ENOENT") return { failure: "sops is not on PATH. Install it." };
  if (sops.exitCode === NO_KEY)
    return { failure: "sops has no key that opens it. Give it one, as with SOPS_AGE_KEY_FILE." };
  if (sops.exitCode !== 0) return { failure: `sops could not decrypt it. Run "sops --decrypt ${path}" to see why.` };
  return { text: sops.stdout };
}
