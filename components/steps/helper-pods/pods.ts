import { randomBytes } from "node:crypto";
import type { Ref } from "../../../cluster/kube/client";
import { isFinished, type Kind, type KubeObject, type Pod, pods } from "../../../cluster/kube/kinds";
import { podLog } from "../../../cluster/kube/pod-access";
import { describeError, hasStatus } from "../../../cluster/util/errors";
import type { ClusterView } from "../../../gates/framework/cluster-view";
import type { Run } from "../../framework/step";
import { MANAGED_BY } from "../../record/journal";

export const LABELS = { ...MANAGED_BY, "app.kubernetes.io/component": "repair" };
export const LABEL_SELECTOR = Object.entries(LABELS)
  .map((label) => label.join("="))
  .join(",");

const CANNOT_PULL = ["ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName"];

export type Manifest = { metadata: Ref & Record<string, unknown> } & Record<string, unknown>;

export interface Task {
  /** Part of the pod's name. */
  purpose: string;
  node: string;
  script: string;
  args?: string[];
  /** By mount path. */
  hostPaths?: Record<string, string>;
  pvc?: string;
  resources?: object;
}

export function uniqueSuffix(): string {
  return randomBytes(4).toString("hex");
}

export function podFor({ settings }: Pick<Run, "settings">, task: Task): Manifest {
  const mounts = [
    // No hostPath type: the kubelet would check it in its own container, where Talos shows it little of /var.
    ...Object.entries(task.hostPaths ?? {}).map(([mountPath, path]) => ({ mountPath, source: { hostPath: { path } } })),
    ...(task.pvc ? [{ mountPath: "/volume", source: { persistentVolumeClaim: { claimName: task.pvc } } }] : []),
  ];
  const user = task.hostPaths
    ? { runAsUser: 0, capabilities: { drop: ["ALL"], add: ["CHOWN", "DAC_OVERRIDE", "FOWNER"] } }
    : { runAsUser: 65534, runAsNonRoot: true, capabilities: { drop: ["ALL"] } };
  // The kubelet expands $(NAME) in a command, and $$ is its escape.
  const command = ["sh", "-c", task.script, "sh", ...(task.args ?? [])].map((word) => word.split("$").join("$$"));

  return {
    metadata: { name: `paceline-${task.purpose}-${uniqueSuffix()}`, namespace: settings.namespace, labels: LABELS },
    spec: {
      // Naming the node bypasses the scheduler, and so the cordon.
      nodeName: task.node,
      tolerations: [{ operator: "Exists" }],
      restartPolicy: "Never",
      automountServiceAccountToken: false,
      terminationGracePeriodSeconds: 15,
      containers: [
        {
          name: task.purpose,
          image: settings.stores.iscsi.image,
          imagePullPolicy: "IfNotPresent",
          command,
          resources: task.resources,
          securityContext: { ...user, allowPrivilegeEscalation: false, seccompProfile: { type: "RuntimeDefault" } },
          volumeMounts: mounts.map(({ mountPath }, index) => ({ name: `volume-${index}`, mountPath })),
        },
      ],
      volumes: mounts.map(({ source }, index) => ({ name: `volume-${index}`, ...source })),
    },
  };
}

/** The name is ours alone, so a conflict means that an earlier try arrived after all. */
export async function create(run: Run, kind: Kind, manifest: Manifest): Promise<void> {
  try {
    await run.retry(() =>
      run.cluster.kube.create(kind, manifest).catch((error: unknown) => {
        if (!hasStatus(error, 409)) throw error;
      }),
    );
  } catch (error) {
    if (!hasStatus(error, 403, 404)) throw error;
    const fix = "Set paceline:namespace to a namespace that exists and admits it. Repair pods need hostPath volumes.";
    throw new Error(`could not create ${manifest.metadata.name}: ${describeError(error)}. ${fix}`);
  }
}

/** Deletes first and waits afterwards, so that the request goes out even when the run has been cancelled. */
export async function remove(run: Run, kind: Kind, ref: Ref): Promise<void> {
  const { kube } = run.cluster;
  await kube.delete(kind, ref).catch(() => run.retry(() => kube.delete(kind, ref)));
  await run.until(run.settings.timeouts.drain, async (view) => {
    // Pods are watched in any case.
    const left = await (kind === pods ? current(run, view, kind, ref) : kube.get(kind, ref));
    return left && `${ref.name} to be removed`;
  });
}

/** A failure to clean up says nothing of the work, so it only warns. */
export async function thenCleanUp<Result>(
  run: Run,
  work: () => Promise<Result>,
  cleanUp: () => Promise<void>,
): Promise<Result> {
  try {
    return await work();
  } finally {
    await cleanUp().catch((cause) => run.warn(`${describeError(cause)}. The next run removes what is left.`));
  }
}

/** A watch may not have a new object yet, so only the API server can say that one is gone. */
async function current<Item extends KubeObject>(
  run: Run,
  view: ClusterView,
  kind: Kind<Item>,
  ref: Ref,
): Promise<Item | undefined> {
  const isIt = ({ metadata }: Item): boolean => metadata.name === ref.name && metadata.namespace === ref.namespace;
  return (await view.list(kind)).find(isIt) ?? run.cluster.kube.get(kind, ref);
}

export async function currentPod(run: Run, view: ClusterView, ref: Ref): Promise<Pod> {
  const pod = await current(run, view, pods, ref);
  if (!pod) throw new Error(`something deleted pod ${ref.name} before it had run. Run again.`);
  return pod;
}

export function pullFailure(pod: Pod): string | undefined {
  const { reason = "", message = reason } = pod.status.containerStatuses[0]?.state.waiting ?? {};
  return CANNOT_PULL.includes(reason) ? describeError(message) : undefined;
}

/** Runs a task to its end and removes its pod. Throws, with the pod's log, for an exit code that is not expected. */
export async function runTask(run: Run, task: Task, expected = [0]): Promise<void> {
  const manifest = podFor(run, task);
  const ref = manifest.metadata;

  async function finished(view: ClusterView): Promise<string | undefined> {
    const pod = await currentPod(run, view, ref);
    const cause = pullFailure(pod);
    if (cause)
      throw new Error(`${task.node} cannot pull the repair image (${cause}). Set stores.iscsi.image to one it can.`);
    if (!isFinished(pod)) return `pod ${ref.name} to finish on ${task.node}`;
    const exitCode = pod.status.phase === "Succeeded" ? 0 : pod.status.containerStatuses[0]?.state.terminated?.exitCode;
    if (exitCode !== undefined && expected.includes(exitCode)) return undefined;
    const log = await podLog(run.cluster.kube, ref).catch(() => "it left no log");
    throw new Error(
      describeError(`pod ${ref.name} failed on ${task.node} (${exitCode ?? pod.status.reason}): ${log.trim()}`),
    );
  }

  await thenCleanUp(
    run,
    async () => {
      await create(run, pods, manifest);
      await run.until(run.settings.timeouts.boot, finished);
    },
    () => remove(run, pods, ref),
  );
}
