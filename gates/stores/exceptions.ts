import type { Policy } from "../policy";
import type { Exception } from "./policy";
import { oneLine } from "./signature";

export function hasExpired({ expires }: Exception, now: Date): boolean {
  return expires !== undefined && now >= new Date(expires.includes("T") ? expires : `${expires}T24:00:00Z`);
}

export function matches(exception: Exception, installerOutput: string): boolean {
  return oneLine(installerOutput).includes(exception.signature);
}

/** The unexpired exception for this node whose signature is in the text. */
export function findException(
  policy: Pick<Policy, "exceptions">,
  node: string,
  installerOutput: string,
  now: Date,
): Exception | undefined {
  return policy.exceptions.find((e) => e.node === node && !hasExpired(e, now) && matches(e, installerOutput));
}
