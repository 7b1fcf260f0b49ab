// What stays in the cluster between runs, for those who ask for it: a namespace, an account and etcd's alerts.
import * as pulumi from "./sdk";
import { clusterIdentity } from "../../cluster/connect";
import type { Kube } from "../../cluster/kube/client";
import { servedKinds } from "../../cluster/kube/discovery";
import { namespaces } from "../../cluster/kube/kinds";
import { groupBy } from "../../cluster/util/collections";
import type { Rule } from "../../gates/framework/permissions";
import type { GateChoice } from "../../gates/framework/verdicts";
import { prometheusRule } from "../alerts/prometheus-rule";
import type { Settings } from "../framework/settings";
import { accountRules } from "../rbac/account";
import { HOME_NAMESPACE } from "../record/journal";
import { known } from "./values";

const MARK = "paceline.dev/footprint";
const labels = { [MARK]: "true" };
const PRIVILEGED = Object.fromEntries(
  ["enforce", "audit", "warn"].map((mode) => [`pod-security.kubernetes.io/${mode}`, "privileged"]),
);
/** What the Kubernetes client calls the context that it makes up inside a pod. */
const IN_POD = "inClusterContext";

/* eslint-disable @typescript-eslint/no-require-imports -- only when used, and only these few of its many files */
const loadSdk = () => ({
  ...(require("@pulumi/kubernetes/provider") as typeof import("@pulumi/kubernetes/provider")),
  ...(require("@pulumi/kubernetes/apiextensions/customResource") as typeof import("@pulumi/kubernetes/apiextensions/customResource")),
  ...(require("@pulumi/kubernetes/core/v1") as typeof import("@pulumi/kubernetes/core/v1")),
  ...(require("@pulumi/kubernetes/rbac/v1") as typeof import("@pulumi/kubernetes/rbac/v1")),
});
/* eslint-enable @typescript-eslint/no-require-imports */

/** In an update, it returns once they all exist. Call it only when the cluster is known to be the stack's own. */
export async function declareFootprint(
  name: string,
  settings: Settings,
  { parent, kube, gates }: { parent: pulumi.Resource; kube: Kube; gates: GateChoice },
): Promise<pulumi.Resource[]> {
  const { footprint, namespace } = settings;
  if (!footprint) return [];
  const [rules, existing, cluster] = await Promise.all([
    accountRules(settings, footprint, gates, kube),
    kube.get(namespaces, { name: namespace }),
    clusterIdentity(kube),
  ]);
  const sdk = loadSdk();
  const component = new pulumi.ComponentResource("paceline:index:Footprint", name, {}, { parent });
  const { path = "", content } = settings.kubeconfig;
  const provider = new sdk.Provider(
    name,
    {
      // Empty means kubectl's own search. The SDK's default is $KUBECONFIG, which it would take for a single path.
      kubeconfig: content === undefined ? path : pulumi.secret(content),
      // Named, so that `destroy` cannot follow the current context to another cluster.
      context: kube.context === IN_POD ? undefined : kube.context,
      // Otherwise another kubeconfig for the same cluster, such as the one in CI, would replace every object.
      clusterIdentifier: cluster,
    },
    { parent: component },
  );
  const opts = { parent: component, provider };

  // Declaring a namespace that we did not make would adopt it, and `destroy` would then delete all that is in it.
  const isOurs = !existing || MARK in existing.metadata.labels;
  const metadata = { name: namespace, labels: { ...labels, ...PRIVILEGED } };
  const home = isOurs ? [new sdk.Namespace(name, { metadata }, opts)] : [];
  if (namespace === HOME_NAMESPACE) {
    const risk = `the footprint's account may start pods in ${namespace}, and a pod can mount any Secret there`;
    await pulumi.log.warn(`${risk}. Set paceline:namespace to a new name, such as paceline.`, component);
  }

  const account = { name: footprint.serviceAccount, namespace };
  const afterHome = { ...opts, dependsOn: home };
  const resources = [
    ...home,
    new sdk.ServiceAccount(name, { metadata: { ...account, labels }, automountServiceAccountToken: false }, afterHome),
    ...[...groupBy(rules, (rule) => rule.namespace ?? "")].flatMap(([scope, granted]) =>
      grant(scope ? `${name}-${scope}` : name, account, scope, granted, afterHome),
    ),
    ...(await declareEtcdRules(name, settings, kube, afterHome)),
  ];
  if (!pulumi.runtime.isDryRun()) await Promise.all(resources.map(({ id }) => known(id)));
  return resources;
}

async function declareEtcdRules(
  name: string,
  { footprint, namespace, monitoring }: Settings,
  kube: Kube,
  opts: pulumi.CustomResourceOptions,
): Promise<pulumi.CustomResource[]> {
  const place = footprint?.etcdRules;
  if (!place) return [];
  const rule = prometheusRule(monitoring.etcdJob, {
    namespace: place.namespace ?? namespace,
    labels: { ...place.labels, ...labels },
  });
  if ((await servedKinds(kube, rule.apiVersion)).some(({ kind }) => kind === rule.kind)) {
    return [new (loadSdk().CustomResource)(name, { ...rule }, opts)];
  }
  // The operator may be installed later, even by the same program, and a roll does not depend on it.
  const fix = "Install the Prometheus Operator, or give Prometheus the file that `paceline rules` prints.";
  await pulumi.log.warn(
    `footprint.etcdRules: the cluster does not serve ${rule.kind}, so none is declared. ${fix}`,
    opts.parent,
  );
  return [];
}

/** An empty scope is the whole cluster. */
function grant(
  name: string,
  account: { name: string; namespace: string },
  scope: string,
  granted: Rule[],
  opts: pulumi.CustomResourceOptions,
): pulumi.CustomResource[] {
  const sdk = loadSdk();
  const metadata = { name: account.name, namespace: scope || undefined, labels };
  const rules = granted.map(({ apiGroups, resources, verbs, resourceNames, nonResourceURLs }) => ({
    apiGroups,
    resources,
    verbs,
    resourceNames,
    nonResourceURLs,
  }));
  const kind = scope ? "Role" : "ClusterRole";
  const role = new sdk[kind](name, { metadata, rules }, opts);
  const roleRef = { apiGroup: "rbac.authorization.k8s.io", kind, name: account.name };
  const subjects = [{ kind: "ServiceAccount", ...account }];
  return [role, new sdk[`${kind}Binding`](name, { metadata, roleRef, subjects }, { ...opts, dependsOn: role })];
}
