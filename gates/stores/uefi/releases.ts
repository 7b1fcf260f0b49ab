// How much is known of the UEFI parser in each release's installer.
import semver from "semver";

/** Releases whose source has the parser that Paceline follows, or none. */
const READ = "<=1.10.9 || 1.11.0-0 - 1.11.6 || 1.12.0-0 - 1.12.11 || 1.13.0-0 - 1.13.9 || 1.14.0-0 - 1.14.0-rc.1";
/** Talos's later source skips an entry that it cannot parse. These have either that or the parser of `READ`. */
const NO_STRICTER = "1.13.10 || 1.14.0-rc.2 - 1.14.7 || 1.15.0-0 - 1.15.0";

export function uefiKnowledge(version: string): "read" | "no stricter" | "unknown" {
  const within = (range: string): boolean => semver.satisfies(version, range, { includePrerelease: true });
  if (within(READ)) return "read";
  return within(NO_STRICTER) ? "no stricter" : "unknown";
}
