// The version of etcd's data, as the members of each Talos release would keep it. The real members stay as they are.
import { status } from "@grpc/grpc-js";
import semver from "semver";
import type { TalosNode } from "./node";
import { type Call, type Methods, StatusError } from "./wire";

/** The minor of etcd 3 that a Talos release runs. */
export const etcdMinor = (talos: string) => (semver.gte(talos, "1.14.0-0") ? 7 : semver.gte(talos, "1.11.0-0") ? 6 : 5);

export class EtcdVersion {
  private stored?: number;
  private isGoingDown = false;

  constructor(private readonly nodes: TalosNode[]) {}

  private get members(): number[] {
    const members = this.nodes.filter(({ host }) => host.role === "controlplane" && host.joined);
    return members.map(({ version }) => etcdMinor(version));
  }

  get minor(): number {
    return (this.stored ??= Math.min(...this.members));
  }

  /** Whether the member of a node that has just booted can start. The data moves up once every member can read it. */
  admit(node: TalosNode): boolean {
    if (etcdMinor(node.version) < this.minor) return false;
    if (!this.isGoingDown) this.stored = Math.min(...this.members);
    this.isGoingDown &&= this.members.some((minor) => minor > this.minor);
    return true;
  }

  /** etcd 3.5 does not know it, and Talos has no field for it before 1.11. */
  reportedBy({ version }: TalosNode): string {
    return etcdMinor(version) > 5 ? `3.${this.minor}.0` : "";
  }

  checkDowngrade(version: string): void {
    if (this.isGoingDown) throw new Error("etcdserver: cluster has a downgrade job in progress");
    if (version !== `3.${this.minor - 1}`) throw new Error("etcdserver: invalid downgrade target version");
  }

  enableDowngrade(): void {
    this.stored = this.minor - 1;
    this.isGoingDown = true;
  }
}

function validate({ node, etcdVersion }: Call, { version }: { version: string }) {
  if (semver.lt(node.version, "1.11.0-0")) throw new StatusError(status.UNIMPLEMENTED, "unknown method");
  etcdVersion.checkDowngrade(version);
  return { clusterDowngrade: { clusterVersion: `3.${etcdVersion.minor}` } };
}

export const downgradeMethods: Methods = {
  "MachineService.EtcdDowngradeValidate": { role: "os:admin", handle: validate },
  "MachineService.EtcdDowngradeEnable": {
    role: "os:admin",
    changes: true,
    handle(call, request: { version: string }) {
      const reply = validate(call, request);
      call.etcdVersion.enableDowngrade();
      return reply;
    },
  },
};
