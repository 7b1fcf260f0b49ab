// What a kubelet reports about its node, and what the cluster concludes when it stops reporting.
import { createHash } from "node:crypto";
import { timestamp } from "../cluster/kube";
import type { LabContext, Node } from "../context";
import type { StaticPod } from "../host";
import type { Lifetime } from "../lifetime";
import { serveKubelet } from "./kubelet-server";
import type { Machine } from "./machine";

const LEASE_RENEWAL = 10_000;
const COMPONENTS = ["kube-apiserver", "kube-controller-manager", "kube-scheduler"];
const PRESSURES = ["MemoryPressure", "DiskPressure", "PIDPressure"];
const CAPACITY = { cpu: "64", memory: "256Gi", "ephemeral-storage": "500Gi", pods: "250" };
const STATE_TAINTS = /^node\.kubernetes\.io\/(unschedulable|unreachable|not-ready)$/;

export class Kubelet {
  version: string;
  private readonly staticPods = new Map<string, StaticPod>();
  private readonly path: string;
  private port = 0;
  private running?: { life: Lifetime; node: Node };

  constructor(
    private readonly lab: LabContext,
    private readonly host: Machine,
  ) {
    const { kubernetes, os } = lab.scenario;
    this.version = host.spec.kubeletVersion ?? kubernetes;
    this.path = `/api/v1/nodes/${host.name}`;
    if (host.role !== "controlplane") return;
    for (const name of COMPONENTS) this.staticPods.set(name, { image: `registry.k8s.io/${name}:${kubernetes}` });
    // On Talos, etcd is a service of the operating system.
    if (os !== "talos") this.staticPods.set("etcd", { image: "registry.k8s.io/etcd:3.4.16-0" });
  }

  /** Runs until `life` ends, and resolves when the node is Ready. */
  async start(life: Lifetime): Promise<void> {
    const { kube, containers, timing } = this.lab;
    this.port = await serveKubelet(this.lab, this.host.address, life);
    const created = await kube.insist<Node>("POST", "/api/v1/nodes", this.registration(), { life });
    const isReturning = created.status === 409;
    const node = isReturning ? await this.report(life, "False") : created.body;
    this.running = { life, node };
    void life.background(() => this.renewLease(life, node));
    containers.resume(this.host.name, life);
    if (isReturning) await life.sleep(timing.podStart);
    await this.report(life, "True");
    this.lab.referee.note("ready", `${this.host.name} is Ready`, this.host.name);
    await Promise.all([...this.staticPods.keys()].map((component) => this.mirror(component)));
  }

  /** The Node stays Ready for a while, until its silence is noticed. */
  fallSilent(life: Lifetime): void {
    const { kube, pods, timing } = this.lab;
    const options = { life, patch: "strategic-merge-patch+json" } as const;
    life.after(timing.staleReady, async () => {
      const unknown = {
        status: "Unknown",
        reason: "NodeStatusUnknown",
        message: "Kubelet stopped posting node status.",
      };
      const conditions = [...PRESSURES, "Ready"].map((type) => ({ type, ...unknown, lastTransitionTime: timestamp() }));
      await kube.insist("PATCH", `${this.path}/status`, { status: { conditions } }, options);
      const status = { conditions: [{ type: "Ready", status: "False", lastTransitionTime: timestamp() }] };
      for (const { metadata } of pods.all().filter(({ spec }) => spec?.nodeName === this.host.name))
        await kube.insist(
          "PATCH",
          `/api/v1/namespaces/${metadata.namespace}/pods/${metadata.name}/status`,
          { status },
          options,
        );
    });
  }

  async setVersion(version: string): Promise<void> {
    this.version = version;
    if (this.running && !this.running.life.ended) await this.report(this.running.life, "True");
  }

  async setStaticPod(component: string, pod: StaticPod): Promise<void> {
    this.staticPods.set(component, pod);
    const path = `/api/v1/namespaces/kube-system/pods/${component}-${this.host.name}`;
    await this.lab.kube.insist("DELETE", path, { gracePeriodSeconds: 0 });
    await this.mirror(component);
  }

  /** Creates a static pod's mirror, unless it exists. */
  async mirror(component: string): Promise<void> {
    const pod = this.staticPods.get(component);
    if (!pod || !this.running || this.running.life.ended) return;
    const { life, node } = this.running;
    if ((await this.lab.kube.insist("GET", this.path, undefined, { life })).status === 404) return;
    const hash = createHash("md5").update(JSON.stringify(pod)).digest("hex");
    const manifest = {
      metadata: {
        name: `${component}-${this.host.name}`,
        labels: { tier: "control-plane", component, "k8s-app": component },
        annotations: { "kubernetes.io/config.mirror": hash, "kubernetes.io/config.source": "file", ...pod.annotations },
        ownerReferences: [{ ...ownerOf(node), controller: true }],
      },
      spec: {
        nodeName: this.host.name,
        hostNetwork: true,
        priorityClassName: "system-cluster-critical",
        tolerations: [{ operator: "Exists", effect: "NoExecute" }],
        containers: [{ name: component, image: pod.image, ...pod.container }],
        volumes: pod.volumes,
      },
    };
    await this.lab.kube.insist("POST", "/api/v1/namespaces/kube-system/pods", manifest, { life });
  }

  private registration(): object {
    const { name, role, spec } = this.host;
    const labels = {
      "kubernetes.io/hostname": name,
      "kubernetes.io/os": "linux",
      "kubernetes.io/arch": "amd64",
      ...(role === "controlplane" && { "node-role.kubernetes.io/control-plane": "" }),
      ...spec.labels,
    };
    return {
      metadata: { name, labels, annotations: spec.annotations },
      spec: { taints: spec.taints, unschedulable: spec.cordoned || undefined },
      status: this.status("True"),
    };
  }

  private async report(life: Lifetime, ready: "True" | "False"): Promise<Node> {
    return (await this.lab.kube.insist<Node>("PATCH", `${this.path}/status`, { status: this.status(ready) }, { life }))
      .body;
  }

  private status(ready: "True" | "False"): object {
    const { name, address, bootId, system } = this.host;
    const times = { lastHeartbeatTime: timestamp(), lastTransitionTime: timestamp() };
    const machineID = createHash("md5").update(name).digest("hex");
    return {
      capacity: CAPACITY,
      allocatable: CAPACITY,
      addresses: [
        { type: "InternalIP", address },
        { type: "Hostname", address: name },
      ],
      daemonEndpoints: { kubeletEndpoint: { Port: this.port } },
      conditions: [
        ...PRESSURES.map((type) => ({ type, status: "False", reason: `KubeletHasNo${type}`, ...times })),
        { type: "Ready", status: ready, reason: ready === "True" ? "KubeletReady" : "KubeletNotReady", ...times },
      ],
      nodeInfo: {
        machineID,
        systemUUID: machineID.replace(/(.{8})(.{4})(.{4})(.{4})/, "$1-$2-$3-$4-"),
        bootID: bootId,
        osImage: system.osImage,
        kubeletVersion: this.version,
        kernelVersion: "6.18.1",
        containerRuntimeVersion: "containerd://2.1.5",
        operatingSystem: "linux",
        architecture: "amd64",
      },
    };
  }

  private async renewLease(life: Lifetime, node: Node): Promise<void> {
    const { name } = this.host;
    do {
      const lease = {
        apiVersion: "coordination.k8s.io/v1",
        kind: "Lease",
        metadata: { name, ownerReferences: [ownerOf(node)] },
        spec: {
          holderIdentity: name,
          leaseDurationSeconds: 40,
          renewTime: new Date().toISOString().replace("Z", "000Z"),
        },
      };
      await this.lab.kube.put(`/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases/${name}`, lease, life);
      await life.sleep(LEASE_RENEWAL);
    } while (this.lab.nodes.get(name));
  }
}

const ownerOf = ({ metadata: { name, uid } }: Node) => ({ apiVersion: "v1", kind: "Node", name, uid });

/** Taints follow a Node's state, as the node lifecycle controller has them. A deleted mirror pod comes back. */
export function superviseNodes(lab: LabContext): void {
  lab.nodes.on(({ metadata, spec = {}, status }, isDeleted) => {
    const ready = status?.conditions?.find(({ type }) => type === "Ready")?.status;
    const trouble = { False: "not-ready", Unknown: "unreachable" }[ready ?? ""];
    const due = [
      ...(spec.unschedulable ? [{ key: "node.kubernetes.io/unschedulable", effect: "NoSchedule" }] : []),
      ...(trouble
        ? ["NoSchedule", "NoExecute"].map((effect) => ({ key: `node.kubernetes.io/${trouble}`, effect }))
        : []),
    ];
    const taints = [...(spec.taints ?? []).filter(({ key }) => !STATE_TAINTS.test(key)), ...due];
    const names = (list: typeof taints) => String(list.map(({ key, effect }) => key + effect).sort());
    if (isDeleted || names(taints) === names(spec.taints ?? [])) return;
    const patch = { metadata: { resourceVersion: metadata.resourceVersion }, spec: { taints } };
    return lab.kube.insist("PATCH", `/api/v1/nodes/${metadata.name}`, patch);
  });
  lab.pods.on(({ metadata, spec }, isDeleted) => {
    if (!isDeleted || !metadata.annotations?.["kubernetes.io/config.mirror"]) return;
    return lab.hosts.find(({ name }) => name === spec?.nodeName)?.kubelet.mirror(metadata.labels?.component ?? "");
  });
}
