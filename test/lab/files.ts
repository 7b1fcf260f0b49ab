import { mkdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import type { Files } from "./scenario";

/** Writes files under `root`, which `..` in a path cannot leave. */
export function writeFiles(root: string, files: Files, fill = (text: string) => text): void {
  for (const [name, content] of Object.entries(files)) {
    const path = join(root, join("/", name));
    mkdirSync(dirname(path), { recursive: true });
    writeFileSync(
      path,
      typeof content === "string" ? fill(content) : Buffer.from(content.hex.replace(/\s/g, ""), "hex"),
    );
  }
}
