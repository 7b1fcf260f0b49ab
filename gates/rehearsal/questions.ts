// Puts the questions about one pod to the cluster. Each is sent once, however many pods share it.
import pLimit from "p-limit";
import { z } from "zod";
import { type Answer, type Refusal, rehearseCreation, rehearseEviction } from "../../cluster/kube/dry-run";
import { controllerOf, nameOf, type PodDisruptionBudget, pods } from "../../cluster/kube/kinds";
import { wholePod } from "../../cluster/kube/lookups";
import { type DetailedPod, type PodSpec, podSpec } from "../../cluster/kube/pod-specs";
import { asServiceAccount, isAllowed } from "../../cluster/kube/reviews";
import { hears, type Match, type Webhook } from "../../cluster/kube/webhooks";
import { AccessDenied, ApiError } from "../../cluster/util/errors";
import type { Admission } from "../drain/movers";
import type { ClusterView } from "../framework/cluster-view";
import { mayUse } from "../framework/opt-in";
import { rule } from "../framework/permissions";
import { lookUp, type Reference, whatIsMissing } from "./references";
import { type Controllers, copyOf, fromTemplate, type Replacement, templateOf } from "./replacement";

const CALLS_AT_ONCE = 16;

const admittedPod = z.object({ spec: podSpec });

/** What the cluster says of a pod's replacement. */
export interface Creation {
  /** False for a copy of the running pod, which its controller might make otherwise. */
  isExact: boolean;
  refusal?: Refusal;
  /** As its controller writes it. */
  template?: PodSpec;
  /** As admission would leave it, where that is known to differ from the running pod. */
  spec?: PodSpec;
}

/** Grafana's rollout-operator counts a dry run as an eviction, and eviction-guard scales the workload up for one. */
function takesDryRunsForReal({ name, clientConfig }: Webhook): boolean {
  return clientConfig.service?.path === "/admission/pod-eviction" || /eviction-?guard/.test(name);
}

export class Questions {
  private readonly limit = pLimit(CALLS_AT_ONCE);

  constructor(
    private readonly view: ClusterView,
    private readonly controllers: Controllers,
    private readonly admission: Admission,
    private readonly policies: Match[],
  ) {}

  async eviction(pod: DetailedPod, budgets: PodDisruptionBudget[]): Promise<Refusal | undefined> {
    const labels = this.admission.namespaceLabels(pod.metadata.namespace);
    const unsafe = this.admission.webhooks.find(
      (each) => takesDryRunsForReal(each) && hears(each, "evictions", labels),
    );
    if (unsafe) {
      const message = `admission webhook "${unsafe.name}" would act on a dry run`;
      return { cause: "no dry runs", status: 0, message, webhook: unsafe.name };
    }
    // Each eviction makes the server list its namespace's budgets. With no admission, only those tell pods apart.
    const isHeard = [...this.admission.webhooks, ...this.policies].some((each) => hears(each, "evictions", labels));
    // Admission may spare one pod of a set, such as its primary. A ReplicaSet's are all alike.
    const subject = controllerOf(pod)?.kind === "ReplicaSet" ? templateOf(pod) : nameOf(pod);
    const question = `eviction ${isHeard ? subject : pod.metadata.namespace} ${budgets.map(nameOf).join()}`;
    const { refusal } = await this.ask(question, () => rehearseEviction(this.view.cluster.kube, pod));
    // The pod has gone since it was listed.
    return refusal?.status === 404 && !refusal.webhook ? undefined : refusal;
  }

  creation(pod: DetailedPod): Promise<Creation> {
    const { kube } = this.view.cluster;
    return this.ask(`creation ${templateOf(pod)}`, async () => {
      const exact = fromTemplate(pod, this.controllers);
      const whole = exact ? undefined : await wholePod(kube, pod);
      const replacement = exact ?? (whole && copyOf(pod, whole));
      if (!replacement) return { isExact: false };
      const answer = await rehearseCreation(kube, pods, replacement.manifest, await this.accountFor(replacement));
      return creationOf(pod, replacement, answer);
    });
  }

  async missing({ metadata: { namespace = "" } }: DetailedPod, reference: Reference): Promise<string[]> {
    const question = `${reference.kind} ${namespace}/${reference.name}`;
    return whatIsMissing(
      reference,
      await this.ask(question, () => lookUp(this.view.cluster.kube, namespace, reference)),
    );
  }

  /** A policy may treat an administrator otherwise than a controller, so where it can, it asks as the controller. */
  private async accountFor({ controller }: Replacement): Promise<string | undefined> {
    if (controller === undefined) return undefined;
    const mayImpersonate = await this.view.once(`impersonating ${controller}`, async () => {
      const impersonation = rule("impersonate", "", "serviceaccounts", { namespace: "kube-system", name: controller });
      if (!(await mayUse(this.view, [impersonation]))) return false;
      const creation = { verb: "create", group: "", resource: "pods" };
      return isAllowed(this.view.cluster.kube, creation, asServiceAccount(controller)).catch((error: unknown) => {
        // A proxy that impersonates its own users refuses the header.
        if (error instanceof AccessDenied || error instanceof ApiError) return false;
        throw error;
      });
    });
    return mayImpersonate ? controller : undefined;
  }

  private ask<Result>(question: string, call: () => Promise<Result>): Promise<Result> {
    return this.view.once(question, () => this.limit(call));
  }
}

function creationOf(pod: DetailedPod, { manifest, controller, isNewer }: Replacement, answer: Answer): Creation {
  // A name that is taken is refused only after admission.
  const refusal = answer.refusal?.cause === "exists" ? undefined : answer.refusal;
  if (controller === undefined) return { isExact: false, refusal };
  const template = podSpec.parse(manifest.spec);
  const admitted = answer.refusal ? undefined : admittedPod.safeParse(answer.object).data?.spec;
  const spec = admitted ?? (isNewer ? { ...template, priority: pod.spec.priority } : undefined);
  return { isExact: true, refusal, template, spec };
}
