import semver from "semver";
import type { Host } from "../host";
import { EfiVariables, within } from "./efi";
import type { Image } from "./registry";

/** A UKI such as `Talos-v1.13.9.efi`, or GRUB's `A` or `B`. */
export interface Slot extends Image {
  name: string;
}

const isSameImage = (a: Image, b: Image) =>
  a.version === b.version && a.schematic === b.schematic && a.signed === b.signed;

/** The two boot slots of a node, under systemd-boot or, on a BIOS, GRUB. */
export class Bootloader {
  slots: Slot[] = [];
  running: Slot;
  /** As Talos's BootedEntry resource has it. */
  bootedEntry = "";
  /** The upgrade tag in META: set by an installer, and dropped when a boot finishes. */
  isOnTrial = false;
  readonly efi?: EfiVariables;
  private grubDefault = "";
  private isFirstBootOfInstall = false;

  constructor(
    private readonly host: Host,
    firmware: "uefi" | "bios",
    image: Image,
    previous?: Image,
  ) {
    if (firmware === "uefi") this.efi = new EfiVariables(host.disk);
    if (previous) this.addSlot(previous);
    this.running = this.addSlot(image);
    this.efi?.addTalosBootEntry();
    // A scenario may bring a stale default, as a machine that was imaged again does.
    if (!this.efi?.loader("LoaderEntryDefault")) this.setDefault(this.running);
    this.enter(this.running, "firmware");
  }

  /** What the next boot will run. */
  get next(): Slot {
    const names = this.efi
      ? ["LoaderEntryDefault", "LoaderEntrySelected"].map((name) => this.efi!.loader(name))
      : [this.grubDefault];
    const [named] = names.flatMap((name) =>
      this.slots.filter((slot) => slot.name.toLowerCase() === name.toLowerCase()),
    );
    return named ?? this.slots.at(-1)!;
  }

  boot(through: "kexec" | "firmware"): void {
    const fallsBack = this.isFirstBootOfInstall && this.host.spec.faults.includes("returns-old-version");
    if (fallsBack) this.revert();
    this.isFirstBootOfInstall = false;
    this.enter(this.next, through);
  }

  /** A toggle: it goes by the default, not by what is running. */
  revert(): void {
    const { next } = this;
    const other = this.slots.find((slot) => slot !== next);
    if (!other) throw new Error(this.efi ? "previous UKI not found" : 'cannot rollback to "", label does not exist');
    this.setDefault(other);
    this.isFirstBootOfInstall = false;
  }

  /** The installer's steps in their real order, which decides what a failure leaves behind. */
  install(image: Image, print: (line: string) => void): void {
    const { next, efi } = this;
    const name = this.nameFor(image, next);
    for (const removed of this.slots.filter((slot) => slot !== next)) {
      if (efi) print(`removing old UKI: /boot/EFI/EFI/Linux/${removed.name}`);
      // An install that repeats the default's image, or that replaces the running one, leaves nothing to go back to.
      if ((removed === this.running || isSameImage(image, next)) && !isSameImage(removed, image)) {
        this.host.violation(`${this.host.name} lost its rollback image ${removed.version} to a second install`);
      }
    }
    const slot = { ...image, name };
    this.slots = [next, slot];

    if (efi) print("updating EFI variables");
    if (efi && this.host.spec.faults.includes("efi-write-refused")) {
      throw new Error(
        "write /sys/firmware/efi/efivars/LoaderEntryDefault-4a67b082-0a4c-41cf-b6c7-440b29bb8c4f: invalid argument",
      );
    }
    this.setDefault(slot);
    this.isFirstBootOfInstall = true;
    within("failed to create boot entry", () => efi?.listBootEntries(image.version));
    this.isOnTrial = true;
  }

  private addSlot(image: Image): Slot {
    const slot = { ...image, name: this.nameFor(image, this.slots[0]) };
    this.slots.push(slot);
    return slot;
  }

  private nameFor({ version }: Image, kept?: Slot): string {
    if (!this.efi) return kept?.name === "A" ? "B" : "A";
    const repeats = this.slots
      .filter((slot) => slot.version === version)
      .map(({ name }) => Number(/~(\d+)/.exec(name)?.[1] ?? 0));
    return repeats.length === 0 ? `Talos-${version}.efi` : `Talos-${version}~${Math.max(...repeats) + 1}.efi`;
  }

  private setDefault({ name }: Slot): void {
    this.grubDefault = name;
    this.efi?.setLoader("LoaderEntryDefault", name);
  }

  /** kexec bypasses systemd-boot, so LoaderEntrySelected goes on naming the last boot through the firmware. */
  private enter(slot: Slot, through: "kexec" | "firmware"): void {
    this.running = slot;
    const isKexec = through === "kexec";
    this.efi?.setLoader("LoaderEntryOneShot", isKexec ? "kexec reboot" : "");
    this.efi?.setLoader("LoaderEntryRebootReason", "reboot");
    if (!isKexec) this.efi?.setLoader("LoaderEntrySelected", slot.name.toLowerCase());
    const isReported = this.efi && semver.gte(slot.version, "1.11.0");
    this.bootedEntry = !isReported ? "" : isKexec ? slot.name : slot.name.toLowerCase();
  }
}
