import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { onTestFinished } from "vitest";
import { readInventory } from "../../../cluster/inventory";
import { InputError } from "../../../cluster/util/errors";

export const DEFAULT_ID = "376567988ad370138ad8b2698212367b8edcb69b5fd68c80be1f2ec7d603b4ba";
export const LONGHORN_ID = "613e1592b2da41ae5e265e8789429f22e121aab91cb4deb6bc3c0b6262961245";
export const LONGHORN =
  "{customization: {systemExtensions: {officialExtensions: [siderolabs/iscsi-tools, siderolabs/util-linux-tools]}}}";

/** Writes the files into a new folder, and gives the path of the first. */
export function write(files) {
  const folder = mkdtempSync(join(tmpdir(), "paceline-inventory-"));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  for (const [name, text] of Object.entries<string>(files)) {
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    writeFileSync(join(folder, name), text, { mode: 0o700 });
  }
  return join(folder, Object.keys(files)[0]);
}

export function talconfig(text, beside = {}, options = {}) {
  return readInventory({ talconfig: write({ "talconfig.yaml": text, ...beside }) }, options);
}

export function topf(text, beside = {}, options = {}) {
  return readInventory({ topf: write({ "topf.yaml": text, ...beside }) }, options);
}

/** A talconfig at v1.13.9 with these entries, written in flow style. */
export function withNodes(...nodes) {
  return `talosVersion: v1.13.9\nnodes:\n${nodes.map((node) => `  - {${node}}\n`).join("")}`;
}

export function problemsOf(read) {
  try {
    read();
  } catch (error) {
    if (error instanceof InputError)
      return error.problems.map((problem) => problem.replaceAll(/\/\S*paceline-inventory-\w+\//g, ""));
    throw error;
  }
  throw new Error("the input was accepted");
}
