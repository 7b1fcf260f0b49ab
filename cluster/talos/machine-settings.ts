// The few settings that gates need from a Talos machine config. The rest of it is secret, and is dropped here.
import { z } from "zod";
import { parseYamlDocuments } from "../util/files";
import { asBoolean, listOf } from "../util/schemas";

const kubelet = z.object({
  shutdownGracePeriod: z.coerce.string().optional(),
  shutdownGracePeriodCriticalPods: z.coerce.string().optional(),
  shutdownGracePeriodByPodPriority: z
    .array(z.object({ priority: z.number().default(0), shutdownGracePeriodSeconds: z.number().default(0) }))
    .nullish(),
});

const etcdArguments = z.object({ "listen-metrics-urls": z.union([z.string(), z.array(z.string())]).optional() });

const named = z.object({ name: z.coerce.string() });

const legacyDocument = z.object({
  machine: z
    .object({
      kubelet: z.object({ extraConfig: kubelet.nullish() }).nullish(),
      install: z
        .object({
          image: z.string().nullish(),
          extraKernelArgs: listOf(z.coerce.string()),
          grubUseUKICmdline: z.unknown().transform(asBoolean).optional(),
        })
        .nullish(),
      kernel: z.object({ modules: listOf(named) }).nullish(),
      registries: z.object({ mirrors: z.record(z.string(), z.unknown()).nullish() }).nullish(),
    })
    .nullish(),
  cluster: z
    .object({
      etcd: z.object({ extraArgs: etcdArguments.nullish() }).nullish(),
      proxy: z.object({ mode: z.string().nullish(), disabled: z.unknown().transform(asBoolean).optional() }).nullish(),
    })
    .nullish(),
});

/** From Talos 1.14. */
const kubeletDocument = z.object({ config: kubelet.nullish() });
const installDocument = z.object({ installer: z.object({ image: z.string().nullish() }).nullish() });
const proxyDocument = z.object({ mode: z.string().nullish(), enabled: z.unknown().transform(asBoolean).optional() });
const securityDocument = z.object({ workloadIsolation: z.unknown().transform(asBoolean).optional() });

export interface MachineSettings {
  kubelet: z.infer<typeof kubelet>;
  etcdMetricsUrls: string[];
  installer?: string;
  /** The names of the kernel arguments that only the installer puts on GRUB's command line. */
  installerKernelArgs: string[];
  kernelModules: string[];
  /** The registries that the node pulls from a mirror. `*` is all of them. */
  mirrored: string[];
  usesIpvs: boolean;
  isolatesWorkloads: boolean;
}

export function machineSettings(config: string): MachineSettings {
  const documents = parseYamlDocuments(config, "the machine config");
  const allOfKind = <Result>(kind: string | undefined, schema: z.ZodType<Result>): Result[] =>
    documents
      .filter((entry) => (entry as { kind?: unknown }).kind === kind)
      .map((document) => {
        const result = schema.safeParse(document);
        if (result.success) return result.data;
        throw new Error(`the machine config has an unexpected ${result.error.issues[0]?.path.join(".")}`);
      });
  const { machine, cluster } = allOfKind(undefined, legacyDocument)[0] ?? {};
  const install = machine?.install;
  const urls = cluster?.etcd?.extraArgs?.["listen-metrics-urls"] ?? [];
  const [proxy = { mode: cluster?.proxy?.mode, enabled: cluster?.proxy?.disabled !== true }] = allOfKind(
    "KubeProxyConfig",
    proxyDocument,
  );
  const namesOf = (list: { name: string }[]): string[] => list.map(({ name }) => name);
  return {
    kubelet: allOfKind("KubeletConfig", kubeletDocument)[0]?.config ?? machine?.kubelet?.extraConfig ?? {},
    etcdMetricsUrls: [urls].flat().flatMap((list) => list.split(",")),
    installer:
      allOfKind("UnattendedInstallConfig", installDocument)[0]?.installer?.image || install?.image || undefined,
    installerKernelArgs:
      install?.grubUseUKICmdline === true ? [] : (install?.extraKernelArgs ?? []).map((arg) => arg.replace(/=.*/s, "")),
    kernelModules: namesOf([...(machine?.kernel?.modules ?? []), ...allOfKind("KernelModuleConfig", named)]),
    mirrored: [
      ...Object.keys(machine?.registries?.mirrors ?? {}),
      ...namesOf(allOfKind("RegistryMirrorConfig", named)),
    ],
    usesIpvs: proxy.mode === "ipvs" && proxy.enabled !== false,
    isolatesWorkloads: allOfKind("SecurityProfileConfig", securityDocument)[0]?.workloadIsolation === true,
  };
}
