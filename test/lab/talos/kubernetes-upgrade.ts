// What `talosctl upgrade-k8s` needs from a node. Images and reported versions change; the real programs do not.
import { mkdtempSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { status } from "@grpc/grpc-js";
import { parseAllDocuments, stringify } from "yaml";
import { kubeconfig } from "../cluster/pki";
import type { Host } from "../host";
import { Feed } from "./feed";
import { sendArchive } from "./files";
import type { Kind, Resource } from "./resources";
import { encode, type Methods, StatusError } from "./wire";

const NO_REBOOT = 2;

/** Each component, its key under `cluster` in the machine configuration, and its resource. */
const STATIC_PODS = [
  { name: "kube-apiserver", key: "apiServer", type: "APIServerConfigs", message: "ImageSpec" },
  {
    name: "kube-controller-manager",
    key: "controllerManager",
    type: "ControllerManagerConfigs",
    message: "OptionalImageSpec",
  },
  { name: "kube-scheduler", key: "scheduler", type: "SchedulerConfigs", message: "OptionalImageSpec" },
];

/** The Kubernetes programs that a node runs, as its machine configuration has them. */
export class KubernetesComponents {
  readonly staticPods = new Map<string, { image: string; revision: number }>();
  kubeletImage: string;
  isKubeletRunning = true;
  readonly changes = new Feed<void>();

  constructor(
    private readonly host: Host,
    version: string,
    kubeletVersion = version,
  ) {
    this.kubeletImage = `ghcr.io/siderolabs/kubelet:${kubeletVersion}`;
    if (host.role !== "controlplane") return;
    for (const { name } of STATIC_PODS)
      this.staticPods.set(name, { image: `registry.k8s.io/${name}:${version}`, revision: 1 });
  }

  async renderStaticPods(names = [...this.staticPods.keys()]): Promise<void> {
    for (const name of names) {
      const { image, revision } = this.staticPods.get(name)!;
      await this.host.setStaticPod(name, { image, annotations: { "talos.dev/config-version": String(revision) } });
    }
  }

  async apply(config: string): Promise<void> {
    const [document] = parseAllDocuments(config);
    const imageAt = (...path: string[]) => document?.getIn([...path, "image"]) as string | undefined;
    for (const { name, key } of STATIC_PODS) {
      const [pod, image] = [this.staticPods.get(name), imageAt("cluster", key)];
      if (!pod || !image || image === pod.image) continue;
      this.staticPods.set(name, { image, revision: pod.revision + 1 });
      this.changes.add();
      await this.renderStaticPods([name]);
    }

    const kubeletImage = imageAt("machine", "kubelet");
    if (!kubeletImage || kubeletImage === this.kubeletImage) return;
    this.kubeletImage = kubeletImage;
    this.setKubeletRunning(false);
    await this.host.setKubeletVersion(kubeletImage.split(":").at(-1)!);
    this.setKubeletRunning(true);
  }

  private setKubeletRunning(isRunning: boolean): void {
    this.isKubeletRunning = isRunning;
    this.changes.add();
  }
}

const decoded = (message: string, spec: object, version = 1): Resource => ({
  spec,
  protoSpec: encode(message, spec),
  version,
});

export const KUBERNETES_KINDS: Kind[] = [
  ...STATIC_PODS.map(({ name, type, message }): Kind => ({
    namespace: "controlplane",
    type: `${type}.kubernetes.talos.dev`,
    list({ kubernetes }) {
      const pod = kubernetes.staticPods.get(name);
      return pod && { [name]: decoded(message, { enabled: true, image: pod.image }, pod.revision) };
    },
  })),
  {
    namespace: "k8s",
    type: "KubeletSpecs.kubernetes.talos.dev",
    list: ({ kubernetes }) => ({ kubelet: decoded("ImageSpec", { image: kubernetes.kubeletImage }) }),
  },
  {
    namespace: "runtime",
    type: "Services.v1alpha1.talos.dev",
    list({ kubernetes, spec }) {
      const kubelet = decoded("ServiceSpec", { running: true, healthy: spec.services.kubelet !== "unhealthy" });
      return kubernetes.isKubeletRunning ? { kubelet } : undefined;
    },
  },
  // Empty, so talosctl finds no removed flag to object to, and no bootstrap manifest to bring up to date.
  { namespace: "k8s", type: "StaticPods.kubernetes.talos.dev", list: () => undefined },
  { namespace: "controlplane", type: "Manifests.kubernetes.talos.dev", list: () => undefined },
];

export const configMethods: Methods = {
  "MachineService.ApplyConfiguration": {
    role: "os:admin",
    changes: true,
    async handle({ node }, { data, mode }: { data: Buffer; mode: number }) {
      if (mode !== NO_REBOOT)
        throw new StatusError(status.UNIMPLEMENTED, "the lab applies configuration only with --mode=no-reboot");
      if (node.hasFault("config-refused")) throw new Error("failed to save the configuration: no space left on device");
      node.config = data.toString();
      await node.kubernetes.apply(node.config);
      return { mode };
    },
  },

  "MachineService.Kubeconfig": {
    role: "os:admin",
    handle({ node, lab, send }) {
      if (!lab || node.host.role !== "controlplane") {
        throw new StatusError(status.UNIMPLEMENTED, "kubeconfig is only available on control plane nodes");
      }
      const folder = mkdtempSync(join(lab.directory, "kubeconfig-"));
      writeFileSync(join(folder, "kubeconfig"), stringify(kubeconfig(lab.api.url, lab.pki)));
      sendArchive(send, folder, ["kubeconfig"]);
    },
  },
};
