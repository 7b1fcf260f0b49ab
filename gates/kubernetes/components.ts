// Which Kubernetes release each part of the cluster reports, and whether a new one is within reach.
import semver from "semver";
import { z } from "zod";
import { isReady, isTrue, nodes, pods, withFields } from "../../cluster/kube/kinds";
import { roleOf } from "../../cluster/machines/members";
import { groupBy } from "../../cluster/util/collections";
import { listSome } from "../../cluster/util/text";
import type { ClusterView } from "../framework/cluster-view";
import type { Finding } from "../framework/gate";
import { compareMinors, minorOf, TALOS_RELEASES } from "../talos/releases";

const API_SERVER = "kube-apiserver";
export const KUBELET = "kubelet";
const DEFAULT_REGISTRY = "registry.k8s.io";
/** How many minor releases a kubelet may be behind an API server. */
const KUBELET_SKEW = 3;

const words = z.array(z.string()).default([]);
const staticPods = {
  ...withFields(pods, {
    spec: z.object({
      containers: z.array(z.object({ name: z.string(), image: z.string(), command: words, args: words })),
    }),
  }),
  namespace: "kube-system",
  labelSelector: `tier=control-plane,k8s-app in (${API_SERVER},kube-controller-manager,kube-scheduler)`,
};

/** One of Kubernetes's own programs, on one node. */
export interface KubeComponent {
  name: string;
  node: string;
  /** Absent when it is missing, or reports something that is not a version. */
  version?: string;
  ready: boolean;
  /** Its image without the tag. Kubernetes does not know a kubelet's. */
  repository?: string;
  /** Kubernetes does not know a kubelet's. */
  command?: string[];
}

/** From the mirror pods, since `/version` speaks only for whichever API server answers. */
export async function readComponents(view: ClusterView): Promise<KubeComponent[]> {
  const [all, mirrorPods] = await Promise.all([view.list(nodes), view.list(staticPods)]);
  const podsByNode = groupBy(mirrorPods, ({ spec }) => spec.nodeName);
  return all.flatMap((kube): KubeComponent[] => {
    const node = kube.metadata.name;
    const own = (podsByNode.get(node) ?? []).flatMap(({ metadata, spec, status }) =>
      spec.containers
        .filter(({ name }) => name === metadata.labels["k8s-app"])
        .map(({ name, image, command, args }): KubeComponent => {
          const [, repository, tag] = /^([^@]+):([^:/@]+)(?:@|$)/.exec(image) ?? [];
          const ready = isTrue(status.conditions, "Ready");
          return { name, node, version: versionIn(tag), ready, repository, command: [...command, ...args] };
        }),
    );
    // Talos can turn the other two off on a node, but not the API server.
    const lacksServer = roleOf(kube) === "controlplane" && !own.some(({ name }) => name === API_SERVER);
    const kubelet = {
      name: KUBELET,
      node,
      version: versionIn(kube.status.nodeInfo.kubeletVersion),
      ready: isReady(kube),
    };
    return [...own, ...(lacksServer ? [{ name: API_SERVER, node, ready: false }] : []), kubelet];
  });
}

function versionIn(text = ""): string | undefined {
  const clean = semver.clean(text);
  return clean ? `v${clean}` : undefined;
}

export function titleOf({ name, node }: Pick<KubeComponent, "name" | "node">): string {
  return `${name} on ${node}`;
}

/** Oldest first. */
export function versionsOf(components: KubeComponent[]): string[] {
  return semver.sort([...new Set(components.flatMap(({ version }) => version ?? []))]);
}

/** Completes "waiting for ...". A pod that is being replaced is missing for a while, so `before` says what to expect. */
export function awaitedComponents(
  components: KubeComponent[],
  before: KubeComponent[],
  target: string,
): string | undefined {
  const done = new Set(components.filter(({ version, ready }) => ready && version === target).map(titleOf));
  const pending = [...new Set([...before, ...components].map(titleOf))].filter((title) => !done.has(title));
  return pending.length === 0 ? undefined : `${listSome(pending)} to be ready on ${target}`;
}

export function judgeSkew(components: KubeComponent[], target: string): Finding[] {
  const alike = groupBy(components, ({ name, version }) => `${name === KUBELET} ${version}`);
  return [...alike.values()].flatMap((same): Finding[] => {
    const { name, version } = same[0] as KubeComponent;
    const who = listSome(same.map(titleOf), 3);
    if (!version) {
      const fix = "Bring it up, from an image whose tag is its version.";
      return [{ verdict: "block", found: `could not read the version of ${who}`, fix }];
    }
    const found = `${version} to ${target}, for ${who},`;
    const step = semver.minor(target) - semver.minor(version);
    if (compareMinors(target, version) < 0) {
      const fix = `Choose a release of ${minorOf(version)} or later.`;
      return [{ verdict: "block", found: `${found} goes down a minor release, which Kubernetes cannot do`, fix }];
    }
    if (semver.lt(target, version)) return [{ verdict: "warn", found: `${found} is a downgrade` }];
    if (name === KUBELET) {
      if (step <= KUBELET_SKEW) return [];
      const fix = "Run this operation with the control plane's present version first.";
      return [{ verdict: "block", found: `${who} would be ${step} minor releases behind the API server`, fix }];
    }
    if (step <= 1 && semver.major(target) === semver.major(version)) return [];
    const fix = `Go to the latest ${minorOf(semver.inc(version, "minor") ?? version)} release first.`;
    return [{ verdict: "block", found: `${found} skips a minor release`, fix }];
  });
}

export function judgeRegistries(components: KubeComponent[]): Finding[] {
  const own = components.filter(({ name, repository }) => repository && repository !== `${DEFAULT_REGISTRY}/${name}`);
  if (own.length === 0) return [];
  const found = `talosctl will take ${listSome(own.map(titleOf), 3)} from ${DEFAULT_REGISTRY}, not from the present registry`;
  return [{ verdict: "warn", found, fix: "To keep your own images, run talosctl upgrade-k8s with its image flags." }];
}

/** `talos` is the release that the node runs. */
export function judgeTalosRange(node: string, talos: string, target: string): Finding[] {
  const release = TALOS_RELEASES[minorOf(talos)];
  if (!release) {
    const found = `Talos ${talos} is not in Paceline's tables, so only talosctl checks that it supports Kubernetes ${minorOf(target)}`;
    // With no node, it is shown once for all that run this release.
    return [{ verdict: "warn", found }];
  }
  const [oldest, newest] = release.kubernetes;
  const isTooNew = compareMinors(target, newest) > 0;
  if (!isTooNew && compareMinors(target, oldest) >= 0) return [];
  const found = `Talos ${talos} on ${node} supports Kubernetes ${oldest} to ${newest}, not ${target}`;
  return [{ verdict: "block", node, found, fix: isTooNew ? "Upgrade Talos first." : `Choose ${oldest} or later.` }];
}

/** talosctl checks each node against tables of its own, and refuses a Talos release that they lack. */
export function judgeTalosctl(client: string | Error, talosVersions: string[]): Finding[] {
  const newest = semver.rsort([...talosVersions])[0];
  const fix = `Put talosctl ${newest ?? "of your Talos release"} on PATH.`;
  if (client instanceof Error) return [{ verdict: "block", found: client.message, fix }];
  if (!newest || compareMinors(client, newest) >= 0) return [];
  return [{ verdict: "block", found: `talosctl ${client} is too old for nodes that run Talos ${newest}`, fix }];
}
