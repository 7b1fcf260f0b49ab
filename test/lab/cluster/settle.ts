import type { LabContext, RunningAddon } from "../context";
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
  const watches = [...controlled, lab.pods, lab.nodes, lab.watch("/api/v1/persistentvolumeclaims")];
  await Promise.all(watches.map(({ synced }) => synced));
  const start = Date.now();
  const checks = {
    "the controller manager": () =>
      accounts.all().length > 0 && controlled.every((watch) => watch.all().every(isObserved)),
    "the scheduler": () => lab.pods.all().every(({ spec, status }) => spec?.nodeName ?? status?.conditions),
    "pods to start": () => !lab.containers.isBusy,
    "Longhorn and the add-ons": () => addons.every((addon) => addon.isSettled?.() ?? true),
    "changes to stop": () => Date.now() - Math.max(start, ...watches.map(({ changedAt }) => changedAt)) > QUIET,
  };
  const patience = 120_000 + 1000 * lab.hosts.length + 200 * (lab.scenario.longhorn?.volumes.length ?? 0);
  do for (const [what, holds] of Object.entries(checks)) await lab.life.until(what, holds, patience);
  while (!Object.values(checks).every((holds) => holds()));
}
