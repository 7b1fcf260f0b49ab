// A World with controllers, and an API server whose admission a test decides.
import { KubeConfig } from "@kubernetes/client-node";
import { Kube } from "../../../../cluster/kube/client";
import { rehearsalGate } from "../../../../gates/rehearsal/gate";
import { ClusterView } from "../../../../gates/framework/cluster-view";
import { askGates } from "../../../../gates/framework/verdicts";
import { contextOf } from "../../stand-ins/api";
import { policy } from "../../stand-ins/policy";
import { lineOf, World } from "../../stand-ins/world";

export const HOST = "kubernetes.io/hostname";
export const refusal = (status, message, more = {}) => ({ status, body: { message, ...more } });
export const denial = (status, message, webhook = "policy.example") =>
  refusal(status, `admission webhook "${webhook}" denied the request: ${message}`);
export const requesting = (cpu) => ({ containers: [{ resources: { requests: { cpu } } }] });

export class Stage extends World {
  /** Every request but the lists. */
  calls = [];
  /** By path. */
  objects = {};
  onEviction = () => undefined;
  onCreation = () => undefined;
  allows = () => true;

  constructor(names = ["w-1", "w-2", "w-3"]) {
    super(names);
    for (const key of ["apps/v1/replicasets", "apps/v1/statefulsets", "v1/persistentvolumeclaims"])
      this.lists[key] = [];
    for (const node of this.lists["v1/nodes"]) node.status.allocatable = { cpu: "4", memory: "8Gi", pods: "110" };
  }

  /** A ReplicaSet or a StatefulSet, or with any other `owner` an operator's pods. A pod with no node is pending. */
  workload(name, nodes, { owner = "ReplicaSet", ready = true, labels: more = {}, template = {}, ...spec } = {}) {
    const labels = { app: name, ...more };
    const isBuiltIn = /^(Replica|Stateful|Daemon)Set$/.test(owner);
    const apiVersion = isBuiltIn ? "apps/v1" : owner === "Job" ? "batch/v1" : "operator.example/v1";
    if (isBuiltIn) {
      this.add(`apps/v1/${owner.toLowerCase()}s`, {
        metadata: { name, namespace: "app" },
        spec: { replicas: nodes.length, template: { metadata: { labels }, spec: { ...spec, ...template } } },
        status: {},
      });
    }
    return nodes.map((node, at) => {
      const state = node ? { ready } : { ready: false, phase: "Pending" };
      const pod = this.pod(`${name}-${at}`, node, { labels, ...state, ...spec });
      pod.metadata.ownerReferences = [{ apiVersion, kind: owner, name, uid: name, controller: true }];
      return (this.objects[`/api/v1/namespaces/app/pods/${name}-${at}`] = pod);
    });
  }

  budget(name, matchLabels, spec) {
    const budget = super.budget(name, matchLabels, spec);
    budget.status.disruptionsAllowed = Math.max(0, budget.status.currentHealthy - budget.status.desiredHealthy);
    return budget;
  }

  /** A bound PVC. With nodes, its volume is only there. */
  claim(name, ...nodes) {
    const nodeSelectorTerms = [{ matchExpressions: [{ key: HOST, operator: "In", values: nodes }] }];
    const nodeAffinity = nodes.length > 0 ? { required: { nodeSelectorTerms } } : undefined;
    this.add("v1/persistentvolumes", {
      metadata: { name },
      spec: { claimRef: { namespace: "app", name }, nodeAffinity },
    });
    return this.add("v1/persistentvolumeclaims", { metadata: { namespace: "app", name }, status: { phase: "Bound" } });
  }

  webhook(name, resources, more = {}) {
    const rules = [{ apiGroups: [""], operations: ["CREATE"], resources }];
    const webhooks = [{ name, rules, clientConfig: {}, ...more }];
    this.add("admissionregistration.k8s.io/v1/validatingwebhookconfigurations", { metadata: { name }, webhooks });
  }

  admissionPolicy(name, resources) {
    const resourceRules = [{ apiGroups: [""], operations: ["CREATE"], resources }];
    const spec = { matchConstraints: { resourceRules } };
    this.add("admissionregistration.k8s.io/v1/validatingadmissionpolicies", { metadata: { name }, spec });
  }

  sent(pattern) {
    return this.calls.filter(({ path }) => pattern.test(path));
  }

  view() {
    const kube = new Kube(new KubeConfig());
    const { cluster } = super.view();
    kube.list = cluster.kube.list;
    kube.transport.exchange = async (path, call = {}) => {
      this.calls.push({ path, ...call });
      const { status, body } = this.answer(path, call);
      return { status, body: typeof body === "string" ? body : JSON.stringify(body) };
    };
    return new ClusterView({ ...cluster, kube });
  }

  answer(path, { body, headers }) {
    if (path.endsWith("selfsubjectaccessreviews")) {
      const allowed = this.allows(body.spec.resourceAttributes ?? body.spec.nonResourceAttributes, headers);
      return typeof allowed === "object" ? allowed : { status: 201, body: { status: { allowed } } };
    }
    if (path.includes("/eviction")) return this.onEviction(body) ?? { status: 201, body: {} };
    if (body) return this.onCreation(body, headers) ?? { status: 201, body };
    const object = this.objects[path.replace(/\?.*/, "")];
    return object ? { status: 200, body: object } : refusal(404, "not found");
  }

  /** The findings as lines, and the gate's lines for the plan. By default a preview of w-1. */
  async judge(gate = rehearsalGate, { config = {}, options = {}, ...context } = {}) {
    const settings = { [gate.name]: gate.options?.parse(options) ?? {} };
    const question = contextOf({ survey: true, policy: policy.parse(config), ...context });
    const [result] = await askGates({ gates: [gate], settings }, this.view(), question);
    return { applies: !!result, findings: result?.findings.map(lineOf) ?? [], notes: result?.notes ?? [] };
  }
}
