// What Paceline cannot vouch for in a Talos release that its tables lack.
import semver from "semver";
import { groupBy } from "../../cluster/util/collections";
import type { Finding, GateContext } from "../framework/gate";
import { nameBuild } from "../stores/iscsi/judge";
import { talosRelease } from "../stores/iscsi/parsers";
import { EXTENSION } from "../stores/iscsi/store";
import { uefiKnowledge } from "../stores/uefi/releases";
import type { ImageChange } from "./image-change";
import { minorOf, TALOS_RELEASES } from "./releases";

/** One warning for each release, however many nodes run it or are going to. */
export function judgeBeyondTables(changes: ImageChange[], { policy }: GateContext): Finding[] {
  const uses = changes.flatMap(({ running, target }) => {
    const usesIscsi = [...running.extensions, ...(target.extensions ?? [])].includes(EXTENSION);
    return [
      { version: target.version, isTarget: true, usesIscsi },
      { version: running.version, isTarget: false, usesIscsi },
    ];
  });
  return [...groupBy(uses, ({ version }) => version)].flatMap(([version, same]): Finding[] => {
    const isTarget = same.some((use) => use.isTarget);
    const lacksMinor = !TALOS_RELEASES[minorOf(version)];
    // Leaving such a release for an older one may take etcd down a minor.
    const isLeftBehind = changes.some(
      ({ running, target }) => running.version === version && semver.lt(target.version, version),
    );
    const { assumed, parser } = talosRelease(version);
    const assumesIscsi = assumed && same.some((use) => use.usesIscsi) && !policy.stores.iscsi.parsers[version];
    const unknown = [
      ...(lacksMinor && isTarget ? ["Kubernetes range"] : []),
      ...(lacksMinor && (isTarget || isLeftBehind) ? ["etcd version"] : []),
      ...(assumesIscsi ? [`iSCSI parser (assumed to be open-iscsi ${parser})`] : []),
      ...(isTarget && uefiKnowledge(version) === "unknown" ? ["UEFI parser (assumed unchanged)"] : []),
    ];
    if (unknown.length === 0) return [];
    const found = `Talos ${version} is not in Paceline's tables, so it cannot vouch for its ${new Intl.ListFormat("en-GB", { type: "disjunction" }).format(unknown)}`;
    const fix = [
      lacksMinor && isTarget ? "Compare its support matrix with your Kubernetes version." : "Read its release notes.",
      ...(assumesIscsi ? [nameBuild(version)] : []),
    ];
    return [{ verdict: "warn", found, fix: fix.join(" ") }];
  });
}
