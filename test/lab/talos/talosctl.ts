// For tests that must expect different things of different releases of talosctl.
import { execFile } from "node:child_process";
import { join } from "node:path";
import { promisify } from "node:util";
import semver from "semver";
import { labTools } from "../tools";

export interface Talosctl {
  path: string;
  /** Such as `v1.14.0-rc.1`. */
  version: string;
  minor: number;
  /** From 1.13, `upgrade` uses the lifecycle calls of a node that has them, and then drains it from the client. */
  drains: boolean;
}

export async function labTalosctl(): Promise<Talosctl> {
  const path = join((await labTools()).bin, "talosctl");
  const { stdout } = await promisify(execFile)(path, ["version", "--client", "--short"]);
  const version = stdout.trim().split(" ").at(-1)!;
  const minor = semver.minor(version);
  return { path, version, minor, drains: minor >= 13 };
}
