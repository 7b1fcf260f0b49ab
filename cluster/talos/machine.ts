import semver from "semver";
import type {
  ApplyOptions,
  BeforeSend,
  BootStatus,
  ConfigVerdict,
  Etcd,
  FileEntry,
  InstallOptions,
  InstallResult,
  KubeletLaunch,
  Machine,
  MachineFacts,
  RebootMode,
  Service,
  Target,
  Way,
} from "../machines/machine";
import { InputError, Unreachable } from "../util/errors";
import { api, REBOOT_MODES } from "./api";
import { applyConfig, checkConfig } from "./apply-config";
import { TalosDiagnostics } from "./diagnostics";
import { TalosEtcd } from "./etcd";
import { TalosError } from "./failures";
import { copyFolder, listFiles, readFile } from "./files";
import { legacyUpgrade } from "./legacy-upgrade";
import { IMAGE_STORE, INSTALL_TIMEOUT, lifecycleUpgrade, pullImage } from "./lifecycle-upgrade";
import { findResource, getResource, listResources, readMachineConfig, resources } from "./resources";
import { collect, type NodeApi, type Route } from "./router";

const BOOT_ID_TIMEOUT = 4_000;
const PSEUDO_EXTENSIONS = ["schematic", "modules.dep", "embedded-config"];
const loaderVariable = (name: string): string =>
  `/sys/firmware/efi/efivars/${name}-4a67b082-0a4c-41cf-b6c7-440b29bb8c4f`;
const EFI_ATTRIBUTE_BYTES = 4;
const NO_OTHER_SLOT = /previous UKI not found|cannot rollback to/;

export class TalosMachine implements Machine {
  readonly kind = "talos";
  readonly etcd: Etcd;
  readonly diagnostics: TalosDiagnostics;

  constructor(private readonly node: NodeApi) {
    this.etcd = new TalosEtcd(node);
    this.diagnostics = new TalosDiagnostics(node);
  }

  async describe(): Promise<MachineFacts> {
    const { node } = this;
    const bootId = await this.bootId();
    const [{ version, platform }, { nodename }, role, security, booted, extensions] = await Promise.all([
      node.read(api.version),
      getResource(node, resources.nodeName),
      getResource(node, resources.role),
      getResource(node, resources.security),
      findResource(node, resources.bootedEntry),
      listResources(node, resources.extensions),
    ]);
    if ((await this.bootId()) !== bootId) throw new Unreachable("The node rebooted while it was being read.");

    return {
      nodeName: nodename,
      role,
      version: version.tag,
      bootId,
      schematic: extensions.find(({ metadata }) => metadata.name === "schematic")?.metadata.version,
      extensions: extensions.map(({ metadata }) => metadata.name).filter((name) => !PSEUDO_EXTENSIONS.includes(name)),
      secureBoot: security.secureBoot,
      bootedWithUki: security.bootedWithUKI,
      bootedEntry: booted?.bootedEntry || undefined,
      platform: platform?.name ?? "metal",
    };
  }

  async bootId(): Promise<string> {
    const id = (await readFile(this.node, "/proc/sys/kernel/random/boot_id", BOOT_ID_TIMEOUT))?.toString().trim();
    if (!id) throw new Unreachable("The node gave no boot ID.");
    return id;
  }

  async services(): Promise<Service[]> {
    const { services } = await this.node.read(api.services);
    return services.map(({ id, state, health }) => ({
      id,
      state,
      ...(health?.unknown === false && { healthy: health.healthy }),
    }));
  }

  readFile(path: string): Promise<Buffer | undefined> {
    return readFile(this.node, path);
  }

  listFiles(path: string, options?: { recursive?: boolean }): Promise<FileEntry[] | undefined> {
    return listFiles(this.node, path, options?.recursive ?? false);
  }

  copyFolder(path: string): Promise<Map<string, Buffer>> {
    return copyFolder(this.node, path);
  }

  config(): Promise<string | undefined> {
    return readMachineConfig(this.node);
  }

  savedConfig(): Promise<string | undefined> {
    return readMachineConfig(this.node, "persistent");
  }

  checkConfig(text: string): Promise<ConfigVerdict> {
    return checkConfig(this.node, text);
  }

  applyConfig(text: string, options: ApplyOptions): Promise<void> {
    return applyConfig(this.node, text, options);
  }

  answers(way: Way): Promise<boolean> {
    return this.node.answers(way);
  }

  async kubeletLaunch(): Promise<KubeletLaunch> {
    const { args, config } = await getResource(this.node, resources.kubelet);
    return { args, featureGates: Object.keys(config?.featureGates ?? {}) };
  }

  async nextBoot(known?: MachineFacts): Promise<{ version?: string; switches: boolean } | undefined> {
    const [facts, variable] = await Promise.all([
      known ?? this.describe(),
      this.readFile(loaderVariable("LoaderEntryDefault")),
    ]);
    const entry = variable?.subarray(EFI_ATTRIBUTE_BYTES).toString("utf16le").replace(/\0+$/, "");
    // Under GRUB the variable is at most a leftover.
    if (!facts.bootedWithUki || !entry) return undefined;

    const version = versionOfEntry(entry);
    if (version && version !== facts.version)
      return (await this.cameThroughSystemdBoot()) ? { version, switches: true } : undefined;
    // After kexec the firmware's idea of the booted entry can be that of an earlier boot.
    if (!facts.bootedEntry || versionOfEntry(facts.bootedEntry) !== facts.version) return undefined;
    return { version, switches: entry.toLowerCase() !== facts.bootedEntry.toLowerCase() };
  }

  /** Talos derives `bootedWithUKI` from the default entry itself. These two do not outlive a boot through the firmware. */
  private async cameThroughSystemdBoot(): Promise<boolean> {
    const found = await Promise.all(
      ["LoaderEntrySelected", "StubInfo"].map((name) => this.readFile(loaderVariable(name))),
    );
    return found.some(Boolean);
  }

  async bootStatus(): Promise<BootStatus> {
    const { stage, status } = await getResource(this.node, resources.status);
    const unmet = status.unmetConditions.map(({ name }) => name);
    return { stage, unmet: status.ready ? [] : unmet.length > 0 ? unmet : ["readiness"] };
  }

  async bootConfirmed(): Promise<boolean> {
    const { stage, unmet } = await this.bootStatus();
    return stage === "running" && unmet.length === 0;
  }

  async pull(target: Target, signal: AbortSignal, beforeSend?: BeforeSend): Promise<void> {
    const image = imageOf(target);
    const route = await this.node.route();
    await beforeSend?.();
    if (hasLifecycleService(route)) {
      await pullImage(route, image, signal);
      return;
    }
    const request = { namespace: IMAGE_STORE.namespace, reference: image };
    await collect(route.stream(api.legacyPull, request, { timeout: INSTALL_TIMEOUT, signal }));
  }

  async install(target: Target, options: InstallOptions): Promise<InstallResult> {
    const image = imageOf(target);
    const route = await this.node.route();
    await options.beforeSend?.();
    if (hasLifecycleService(route)) return lifecycleUpgrade(route, image, options);
    return legacyUpgrade(route, image, options, () => this.bootId());
  }

  reboot(mode: RebootMode, beforeSend?: BeforeSend): Promise<void> {
    return this.node.change(api.reboot, { mode: REBOOT_MODES[mode] }, { beforeSend });
  }

  /** `force` only leaves out Talos's own cordon and drain. Pods and services still stop in order. */
  shutdown(beforeSend?: BeforeSend): Promise<void> {
    return this.node.change(api.shutdown, { force: true }, { beforeSend });
  }

  async rollback(beforeSend?: BeforeSend): Promise<boolean> {
    try {
      await this.node.change(api.rollback, {}, { beforeSend });
      return true;
    } catch (error) {
      if (error instanceof TalosError && NO_OTHER_SLOT.test(error.message)) return false;
      throw error;
    }
  }
}

function hasLifecycleService({ version }: Route): boolean {
  return semver.gte(version, "1.13.0");
}

function imageOf({ image, version }: Target): string {
  if (!image)
    throw new InputError(`No installer image is known for Talos ${version}. Give the node one in the inventory.`);
  return image;
}

/** `Talos-v1.13.9~1.efi` is the second image of v1.13.9. systemd-boot may report it in lower case. */
function versionOfEntry(entry: string): string | undefined {
  return /^talos-(v\d[^~]*?)(~\d+)?\.efi$/.exec(entry.toLowerCase())?.[1];
}
