// etcd's membership, quorum and leader. Each control-plane node has a member.
import type { Machine } from "./machine";
import type { World } from "./world";

export const etcdMinorOf = (release: string): number => (release.startsWith("v1.14.") ? 7 : 6);

export class Etcd {
  readonly members: Machine[];
  /** It rises once every member runs a newer etcd, and an older one then refuses to start. */
  storageMinor = 6;
  private chosen?: Machine;

  constructor(world: World) {
    this.members = world.machines.filter(({ isControlPlane }) => isControlPlane);
  }

  get voting(): Machine[] {
    return this.members.filter(({ isMemberUp }) => isMemberUp);
  }

  get quorum(): number {
    return Math.floor(this.members.length / 2) + 1;
  }

  get hasQuorum(): boolean {
    return this.voting.length >= this.quorum;
  }

  get leader(): Machine | undefined {
    if (!this.hasQuorum) return undefined;
    return this.chosen?.isMemberUp ? this.chosen : (this.chosen = this.voting[0]);
  }

  forfeit(member: Machine): void {
    if (this.leader === member) this.chosen = this.voting.find((other) => other !== member) ?? member;
  }

  /** False if the member panics. */
  admit(member: Machine): boolean {
    const minors = this.members.map(({ running }) => etcdMinorOf(running.version));
    this.storageMinor = Math.max(this.storageMinor, Math.min(...minors));
    return etcdMinorOf(member.running.version) >= this.storageMinor;
  }

  idOf(member?: Machine): string {
    return String(member ? this.members.indexOf(member) + 1 : 0).padStart(16, "0");
  }
}
