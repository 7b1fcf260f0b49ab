import type { V1PersistentVolumeClaim } from "@kubernetes/client-node";
import type { LabContext, Pod, RunningAddon } from "../context";
import { claimsOf } from "../node/containers";
import type { Stored } from "./kube";

const QUIET = 250;
const WORKLOADS = ["deployments", "statefulsets", "daemonsets"].map((kind) => `/apis/apps/v1/${kind}`);

interface Controlled {
  spec?: { replicas?: number; suspend?: boolean };
  status?: { observedGeneration?: number; startTime?: unknown };
}

const isObserved = ({ metadata, spec, status }: Stored<Controlled>) =>
  status?.observedGeneration === metadata.generation || Boolean(status?.startTime ?? spec?.suspend);

/** Waits until the controllers, the scheduler and the kubelets have done all they can. Broken things stay broken. */
export async function settle(lab: LabContext, addons: RunningAddon[]): Promise<void> {
  const controlled = [...WORKLOADS, "/apis/batch/v1/jobs", "/apis/policy/v1/poddisruptionbudgets"].map(
    lab.watch<Controlled>,
  );
  const accounts = lab.watch("/api/v1/namespaces/default/serviceaccounts");
  const claims = lab.watch<V1PersistentVolumeClaim>("/api/v1/persistentvolumeclaims");
  const volumes = lab.watch("/api/v1/persistentvolumes");
  const watches = [...controlled, lab.pods, lab.nodes, claims, volumes];
  await Promise.all(watches.map(({ synced }) => synced));
  const start = Date.now();
  // A claim that is seen before its volume is bound only in the binder's next round, and its pod is tried again later.
  const isAboutToBind = ({ spec, status }: V1PersistentVolumeClaim) =>
    status?.phase === "Pending" && volumes.get(spec?.volumeName ?? "") !== undefined;
  const isDueAnotherTry = (pod: Pod) =>
    pod.status?.conditions?.some(({ message }) => message?.includes("unbound immediate PersistentVolumeClaims")) &&
    claimsOf(pod).every((key) => claims.get(key)?.status?.phase === "Bound");
  const checks = {
    "the controller manager": () =>
      accounts.all().length > 0 && controlled.every((watch) => watch.all().every(isObserved)),
    "claims to bind": () => !claims.all().some(isAboutToBind),
    "the scheduler": () =>
      lab.pods.all().every((pod) => pod.spec?.nodeName ?? (pod.status?.conditions && !isDueAnotherTry(pod))),
    "pods to start": () => !lab.containers.isBusy,
    "Longhorn and the add-ons": () => addons.every((addon) => addon.isSettled?.() ?? true),
    "changes to stop": () => Date.now() - Math.max(start, ...watches.map(({ changedAt }) => changedAt)) > QUIET,
  };
  const patience = 120_000 + 1000 * lab.hosts.length + 200 * (lab.scenario.longhorn?.volumes.length ?? 0);
  do for (const [what, holds] of Object.entries(checks)) await lab.life.until(what, holds, patience);
  while (!Object.values(checks).every((holds) => holds()));
}
