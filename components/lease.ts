import { randomUUID } from "node:crypto";
import { z } from "zod";
import { type Kube, type KubeReader, objectPath } from "../cluster/kube/client";
import { daemonSets, type ItemOf, kind } from "../cluster/kube/kinds";
import { findKuredLock, kuredLockValue, OUR_KURED_ID } from "../cluster/kured";
import { formatDuration } from "../cluster/values";
import { HOME_NAMESPACE, MANAGED_BY } from "./journal";

/** Outlasts two minutes without the API, however soon after a renewal they begin. */
export const LEASE_MS = 180_000;
export const RENEW_MS = 15_000;
const KURED_TTL_MS = 30 * 60_000;

const OWNER = "paceline.dev/stack-id";
const ref = { name: "paceline", namespace: HOME_NAMESPACE };
const leases = kind("coordination.k8s.io/v1", "leases", {
  spec: z.object({
    holderIdentity: z.string().default(""),
    acquireTime: z.string().optional(),
    renewTime: z.string().optional(),
    leaseDurationSeconds: z.number().default(0),
  }),
});

export class LockLost extends Error {}

export const isLeasePath = (path: string): boolean => path === objectPath(leases, ref);

export interface Holder {
  stack: string;
  stackId?: string;
  expired: boolean;
  renewedAt?: string;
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
    expired: since(renewTime) > leaseDurationSeconds * 1000,
    description: `stack ${stack}, taken ${formatDuration(since(acquireTime))} ago and last renewed ${formatDuration(since(renewTime))} ago`,
  };
}

/** The right to take a node down: our Lease, and kured's lock where kured runs. Every write is conditional. */
export class Lock {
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

  async renew(): Promise<void> {
    const resourceVersion = await this.confirm();
    await this.kube.patch(leases, ref, { metadata: { resourceVersion }, spec: { renewTime: this.microTime() } });
    await this.holdKured();
  }

  async release(): Promise<void> {
    const lease = await this.kube.get(leases, ref);
    if (lease?.spec.holderIdentity !== this.identity) return;
    await this.writeKured((ours) => (ours ? null : undefined));
    await this.kube.delete(leases, ref, { preconditions: { resourceVersion: lease.metadata.resourceVersion } });
  }

  private holdKured(): Promise<void> {
    const now = this.kube.now();
    return this.writeKured((ours, lock) => {
      const isFresh = ours?.created && now.getTime() - ours.created.getTime() < LEASE_MS;
      return isFresh ? undefined : kuredLockValue(lock, now, KURED_TTL_MS);
    });
  }

  /** `value` gives the new annotation, null to remove it, or undefined to leave it. */
  private async writeKured(
    value: (ours: { created?: Date } | undefined, lock: { concurrency: number }) => string | null | undefined,
  ): Promise<void> {
    const lock = findKuredLock((await this.kube.list(daemonSets)) ?? []);
    const holders = lock?.holders(this.kube.now()) ?? [];
    // Another's lock is never overwritten. The rivals gate holds the roll up until it is free.
    if (!lock || holders.some(({ nodeID }) => nodeID !== OUR_KURED_ID)) return;
    const annotation = value(holders[0], lock);
    if (annotation === undefined) return;
    const { metadata } = lock.daemonSet;
    const annotations = { [lock.annotation]: annotation };
    await this.kube.patch(daemonSets, metadata, {
      metadata: { resourceVersion: metadata.resourceVersion, annotations },
    });
  }

  private microTime(): string {
    return this.kube.now().toISOString().replace("Z", "000Z");
  }
}
