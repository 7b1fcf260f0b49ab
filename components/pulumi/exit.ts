/** Fails the update with no stack trace, and only once the outputs are saved. */
export function failUpdate(): void {
  const ALREADY_LOGGED = 32;
  process.once("beforeExit", () => (process.exitCode = ALREADY_LOGGED));
}
