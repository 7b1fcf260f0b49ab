/** Names under which one extension has been published, or reports itself, as the image factory knows them. */
const SAME_EXTENSION: Record<string, string> = {
  "amdgpu-firmware": "amdgpu",
  gasket: "gasket-driver",
  "i915-ucode": "i915",
  "nonfree-kmod-nvidia": "nonfree-kmod-nvidia-lts",
  "nvidia-container-toolkit": "nvidia-container-toolkit-lts",
  "nvidia-fabricmanager": "nvidia-fabric-manager-lts",
  "nvidia-open-gpu-kernel-modules": "nvidia-open-gpu-kernel-modules-lts",
  "talos-vmtoolsd": "vmtoolsd-guest-agent",
  "usb-modem": "usb-modem-drivers",
  "v4l-uvc": "v4l-uvc-drivers",
  "xe-guest-utilities": "xen-guest-agent",
};

export function canonicalName(extension: string): string {
  const bare = extension.replace(/^.*\//, "");
  return SAME_EXTENSION[bare] ?? bare;
}

/** Those of `wanted` that `offered` lacks under any of their names. */
export function lackedBy(offered: string[], wanted: string[]): string[] {
  const names = new Set(offered.map(canonicalName));
  return wanted.filter((name) => !names.has(canonicalName(name)));
}
