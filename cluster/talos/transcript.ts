import { withoutAddresses } from "./addresses";

const KEPT_CHARACTERS = 8_000;

/** The end of what an installer printed. It arrives in pieces that may split a line, and so an address. */
export class Transcript {
  private kept = "";
  private unfinished = "";

  constructor(private readonly onLine: (line: string) => void) {}

  write(piece: string): void {
    const lines = (this.unfinished + piece).split("\n");
    this.unfinished = (lines.pop() ?? "").slice(-KEPT_CHARACTERS);
    for (const line of lines.map((text) => withoutAddresses(text).trimEnd()).filter(Boolean)) {
      this.kept = `${this.kept}${line}\n`.slice(-KEPT_CHARACTERS);
      this.onLine(line);
    }
  }

  /** The text, with `lastLine` after it. */
  finish(lastLine = ""): string {
    this.write(`\n${lastLine}\n`);
    return this.kept.trimEnd();
  }
}
