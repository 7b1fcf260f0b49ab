// Workloads with more demands than the random soak's, and the changes to a cluster that catch up with them at a drain.
import type { Lab } from "../../lab";
import type { Manifest } from "../../lab/cluster/kube";
import { budget, deployment } from "../../lab/manifests";
import { startWebhook } from "../../lab/services/webhook";
import type { Dice } from "../dice";

const HOST = "kubernetes.io/hostname";
const LARGE = { resources: { requests: { cpu: "24" } } };

interface Setting {
  lab: Lab;
  dice: Dice;
  /** The workload's, and its namespace's. */
  name: string;
  /** The nodes that take workloads. */
  hosts: string[];
}

interface Trait {
  /** Parts of the pod's spec, and of its container. */
  spec?: object;
  container?: object;
  manifests?: Manifest[];
  before?(): Promise<unknown>;
  /** Once the pods run. */
  after?(): Promise<unknown>;
}

const object = (kind: string, name: string, rest = {}, apiVersion = "v1") => ({
  apiVersion,
  kind,
  metadata: { name, namespace: name },
  ...rest,
});
const own = (name: string, topologyKey = HOST) => ({ topologyKey, labelSelector: { matchLabels: { app: name } } });
const required = (type: string, terms: object[]) => ({
  affinity: { [type]: { requiredDuringSchedulingIgnoredDuringExecution: terms } },
});
const patch = ({ lab }: Setting, path: string, body: object) => lab.context.kube.insist("PATCH", path, body);
const setLabel = (setting: Setting, nodes: string[], value: string | null) =>
  Promise.all(
    nodes.map((node) => patch(setting, `/api/v1/nodes/${node}`, { metadata: { labels: { [setting.name]: value } } })),
  );
/** Half of the time, so that each trait is also seen to do no harm. */
const maybeDelete =
  ({ lab, dice }: Setting, path: string) =>
  async () =>
    dice.oneIn(2) && lab.kube("DELETE", path);

export const TRAITS: Record<string, (setting: Setting) => Trait> = {
  apart: ({ name }) => ({ spec: required("podAntiAffinity", [own(name)]) }),
  together: ({ name }) => ({ spec: required("podAffinity", [own(name)]) }),
  spread: ({ name, dice }) => {
    const terms = { maxSkew: 1, whenUnsatisfiable: "DoNotSchedule", nodeTaintsPolicy: dice.pick(["Honor", "Ignore"]) };
    return { spec: { topologySpreadConstraints: [{ ...own(name), ...terms }] } };
  },
  port: () => ({ container: { ports: [{ containerPort: 80, hostPort: 80 }] } }),
  large: () => ({ container: LARGE }),
  preempting: () => ({ container: LARGE, spec: { priorityClassName: "high" } }),

  label: (setting) => {
    const { name, dice, hosts } = setting;
    return {
      spec: { nodeSelector: { [name]: "yes" } },
      before: () => setLabel(setting, dice.some(hosts, 1 + dice.draw(hosts.length)), "yes"),
      after: () => setLabel(setting, dice.some(hosts, dice.draw(hosts.length + 1)), null),
    };
  },
  taint: (setting) => ({
    async after() {
      const path = `/api/v1/nodes/${setting.dice.pick(setting.hosts)}`;
      await patch(setting, path, { spec: { taints: [{ key: "late", effect: "NoSchedule" }] } });
    },
  }),
  volume: ({ name, dice, hosts }) => {
    const values = dice.some(hosts, 1 + dice.draw(2));
    const terms = { accessModes: ["ReadWriteMany"], storageClassName: "" };
    const spec = {
      ...terms,
      capacity: { storage: "1Gi" },
      local: { path: "/data" },
      claimRef: { namespace: name, name },
      nodeAffinity: {
        required: { nodeSelectorTerms: [{ matchExpressions: [{ key: HOST, operator: "In", values }] }] },
      },
    };
    const claim = { ...terms, volumeName: name, resources: { requests: { storage: "1Gi" } } };
    return {
      spec: { volumes: [{ name: "data", persistentVolumeClaim: { claimName: name } }] },
      manifests: [
        { apiVersion: "v1", kind: "PersistentVolume", metadata: { name }, spec },
        object("PersistentVolumeClaim", name, { spec: claim }),
      ],
    };
  },

  unready: ({ lab, name, dice }) => ({
    async after() {
      const { containers, pods } = lab.context;
      const running = containers.serving().filter(({ metadata }) => metadata.namespace === name);
      if (running.length === 0) return;
      const { metadata } = dice.pick(running.sort((a, b) => a.metadata.name.localeCompare(b.metadata.name)));
      containers.serve({ matches: (pod) => pod.metadata.uid === metadata.uid, isReady: () => false });
      containers.recheck();
      const conditions = () => pods.get(`${name}/${metadata.name}`)?.status?.conditions ?? [];
      await lab.until("a probe to fail", () => !conditions().some((c) => c.type === "Ready" && c.status === "True"));
    },
  }),

  account: (setting) => ({
    spec: { serviceAccountName: setting.name },
    manifests: [object("ServiceAccount", setting.name)],
    after: maybeDelete(setting, `/api/v1/namespaces/${setting.name}/serviceaccounts/${setting.name}`),
  }),
  reference: (setting) => {
    const { name, dice } = setting;
    const [kind, key] = dice.pick([
      ["ConfigMap", "configMapRef"],
      ["Secret", "secretRef"],
    ]);
    return {
      container: { envFrom: [{ [key]: { name, optional: dice.oneIn(3) } }] },
      manifests: [object(kind, name)],
      after: maybeDelete(setting, `/api/v1/namespaces/${name}/${kind.toLowerCase()}s/${name}`),
    };
  },
  security: (setting) => ({
    after: () => {
      const labels = { "pod-security.kubernetes.io/enforce": setting.dice.pick(["restricted", "baseline"]) };
      return patch(setting, `/api/v1/namespaces/${setting.name}`, { metadata: { labels } });
    },
  }),
  quota: ({ lab, name, dice }) => ({
    async after() {
      const pods = lab.context.pods.all().filter(({ metadata }) => metadata.namespace === name).length;
      await lab.context.kube.apply([object("ResourceQuota", name, { spec: { hard: { pods: pods - dice.draw(2) } } })]);
      const path = `/api/v1/namespaces/${name}/resourcequotas/${name}`;
      await lab.until("the quota to be counted", async () => (await lab.kube("GET", path)).body.status?.used);
    },
  }),
  webhook: ({ lab, name, dice }) => ({
    async after() {
      const manner = dice.pick(["admits", "denies", "is down"]);
      const deny = () => (manner === "denies" ? { code: 400, message: "a label is required" } : undefined);
      const webhook = await startWebhook(lab.context, {
        name: `${name}.policy.example`,
        resource: "pods",
        namespace: name,
        deny,
      });
      if (manner === "is down") webhook.stop();
    },
  }),
};

/** Starts two to four workloads, and then changes the cluster under them. Gives their traits. */
export async function addHazards(lab: Lab, dice: Dice, hosts: string[]): Promise<string[]> {
  const drawn = Array.from({ length: 2 + dice.draw(3) }, (_, at) => {
    const name = `extra-${at + 1}`;
    const names = dice.some(Object.keys(TRAITS), 1 + dice.draw(2));
    const shape = { kind: dice.pick(["Deployment", "Deployment", "StatefulSet"]), replicas: 1 + dice.draw(3) };
    return {
      name,
      names,
      ...shape,
      hasBudget: dice.oneIn(3),
      traits: names.map((key) => TRAITS[key]({ lab, dice, name, hosts })),
    };
  });
  const traits = drawn.flatMap((each) => each.traits);
  for (const trait of traits) await trait.before?.();
  await lab.apply(
    drawn.flatMap(({ name, kind, replicas, hasBudget, traits }) => {
      const container = Object.assign({ name: "app", image: "app" }, ...traits.map((trait) => trait.container));
      const workload = deployment(
        name,
        replicas,
        Object.assign({ containers: [container] }, ...traits.map(({ spec }) => spec)),
      );
      const labels = { "pod-security.kubernetes.io/enforce": "privileged" };
      return [
        { apiVersion: "v1", kind: "Namespace", metadata: { name, labels } },
        ...traits.flatMap(({ manifests = [] }) => manifests),
        object(kind, name, { spec: workload.spec }, "apps/v1"),
        ...(hasBudget
          ? [object("PodDisruptionBudget", name, { spec: budget(name, { maxUnavailable: 1 }).spec }, "policy/v1")]
          : []),
      ];
    }),
  );
  for (const trait of traits) await trait.after?.();
  await lab.settle();
  return drawn.map(
    ({ kind, replicas, names, hasBudget }) => `[${[replicas, kind, ...names, ...(hasBudget ? ["budget"] : [])]}]`,
  );
}
