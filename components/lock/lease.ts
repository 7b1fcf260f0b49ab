import { randomUUID } from "node:crypto";
import { findKuredLock } from "../../cluster/addons/kured";
import { type Kube, type KubeReader, objectPath } from "../../cluster/kube/client";
import { daemonSets, type ItemOf, leases } from "../../cluster/kube/kinds";
import { formatDuration, jsonOrUndefined } from "../../cluster/util/text";
import { rule, when } from "../../gates/framework/permissions";
import type { NeedsPermissions } from "../framework/step";
import { HOME_NAMESPACE, MANAGED_BY } from "../record/journal";
import { holdKuredLock, releaseKuredLock } from "./kured";
import { PROGRESS, progress, type Progress } from "./progress";

/** Outlasts two minutes without the API, however soon after a renewal they begin. */
export const LEASE_MS = 180_000;
export const RENEW_MS = 15_000;

const OWNER = "paceline.dev/stack-id";
const ref = { name: "paceline", namespace: HOME_NAMESPACE };

export class LockLost extends Error {}

export const isLeasePath = (path: string): boolean => path === objectPath(leases, ref);

export type Lists = Pick<KubeReader, "list">;

export interface Holder {
  stack: string;
  stackId?: string;
  expired: boolean;
  renewedAt?: string;
  progress?: Progress;
  /** Such as `stack home/prod, for 12m, last renewed 3s ago`. */
  description: string;
}

export async function readHolder(kube: KubeReader): Promise<Holder | undefined> {
  return holderOf(await kube.get(leases, ref), kube.now());
}

function holderOf(lease: ItemOf<typeof leases> | undefined, now: Date): Holder | undefined {
  if (!lease?.spec.holderIdentity) return undefined;
  const { holderIdentity, acquireTime, renewTime = acquireTime, leaseDurationSeconds } = lease.spec;
  const since = (time = lease.metadata.creationTimestamp ?? ""): number =>
    Math.max(0, now.getTime() - Date.parse(time));
  const stack = holderIdentity.replace(/#[^#]*$/, "");
  return {
    stack,
    stackId: lease.metadata.annotations[OWNER],
    renewedAt: renewTime,
    progress: progress.safeParse(jsonOrUndefined(lease.metadata.annotations[PROGRESS] ?? "")).data,
    expired: since(renewTime) > leaseDurationSeconds * 1000,
    description: `stack ${stack}, taken ${formatDuration(since(acquireTime))} ago and last renewed ${formatDuration(since(renewTime))} ago`,
  };
}

/** Our Lease, and kured's lock where kured runs. Every write is conditional. */
export class Lease {
  private readonly identity: string;

  constructor(
    private readonly kube: Kube,
    stack: string,
    private readonly stackId: string,
  ) {
    this.identity = `${stack}#${randomUUID()}`;
  }

  /**
   * Gives the holder if there is one. An earlier run of this very stack is displaced at once: Pulumi runs one update
   * of a stack at a time, so that run was cancelled, and if it still lives it stops at its next renewal.
   */
  async take(): Promise<Holder | undefined> {
    const lease = await this.kube.get(leases, ref);
    const holder = holderOf(lease, this.kube.now());
    if (holder && !holder.expired && holder.stackId !== this.stackId) return holder;

    const metadata = { ...ref, labels: MANAGED_BY, annotations: { [OWNER]: this.stackId } };
    const now = this.microTime();
    const spec = {
      holderIdentity: this.identity,
      acquireTime: now,
      renewTime: now,
      leaseDurationSeconds: LEASE_MS / 1000,
    };
    const resourceVersion = lease?.metadata.resourceVersion;
    if (lease) await this.kube.patch(leases, ref, { metadata: { ...metadata, resourceVersion }, spec });
    else await this.kube.create(leases, { metadata, spec });
    return undefined;
  }

  /** Gives the Lease's resource version, or throws LockLost. */
  async confirm(): Promise<string> {
    const lease = await this.kube.get(leases, ref);
    if (lease?.spec.holderIdentity !== this.identity) {
      const holder = holderOf(lease, this.kube.now());
      throw new LockLost(holder ? `the Lease has passed to ${holder.description}` : "the Lease was taken away");
    }
    return lease.metadata.resourceVersion;
  }

  /** `lists` only say whether kured runs. Its lock is read afresh. */
  async renew(lists: Lists, news?: string): Promise<void> {
    // Read first, so that a run which has been displaced sends no write at all.
    const metadata = { resourceVersion: await this.confirm(), ...(news && { annotations: { [PROGRESS]: news } }) };
    await this.kube.patch(leases, ref, { metadata, spec: { renewTime: this.microTime() } });
    if (findKuredLock((await lists.list(daemonSets)) ?? [])) await holdKuredLock(this.kube);
  }

  async release(): Promise<void> {
    const lease = await this.kube.get(leases, ref);
    if (lease?.spec.holderIdentity !== this.identity) return;
    await releaseKuredLock(this.kube);
    await this.kube.delete(leases, ref, { preconditions: { resourceVersion: lease.metadata.resourceVersion } });
  }

  private microTime(): string {
    return this.kube.now().toISOString().replace("Z", "000Z");
  }
}

export const lockPermissions: NeedsPermissions = {
  reads: [daemonSets],
  permissions: ({ kured }) => [
    // `create` cannot be tied to a name.
    rule("create", "coordination.k8s.io", "leases", { namespace: HOME_NAMESPACE }),
    rule("get patch delete", "coordination.k8s.io", "leases", ref),
    ...when(kured, rule("patch", "apps", "daemonsets", kured)),
  ],
};
