// The kernel command line that an install leaves.
import { parseAllDocuments } from "yaml";

/** Under GRUB, and unless the config asks for the UKI's command line, they come from the call that started the installer. */
export function extraKernelArgs(config: string, firmware: "uefi" | "bios"): string[] {
  const legacy = parseAllDocuments(config).find((document) => !document.has("kind"));
  const { extraKernelArgs = [], grubUseUKICmdline } = legacy?.toJS()?.machine?.install ?? {};
  return firmware === "uefi" || grubUseUKICmdline ? [] : extraKernelArgs;
}

export function cmdline(slot: { name: string; kernelArgs?: string[] }, firmware: "uefi" | "bios", platform: string) {
  const loader = firmware === "bios" ? [`BOOT_IMAGE=/${slot.name}/vmlinuz`] : [];
  const own = [`talos.platform=${platform}`, "console=tty0", "init_on_alloc=1", "slab_nomerge", "pti=on"];
  return `${[...loader, ...own, ...(slot.kernelArgs ?? [])].join(" ")}\n`;
}
