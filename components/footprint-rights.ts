// The Kubernetes rights that a roll needs. None depends on `operation`, since the account cannot widen its own roles.
import { z } from "zod";
import { InputError } from "../cluster/errors";
import type { Endpoint } from "../cluster/http";
import type { KubeReader } from "../cluster/kube/client";
import { servedKinds } from "../cluster/kube/discovery";
import type { Footprint, Right } from "./footprint-settings";
import { HOME_NAMESPACE } from "./journal";
import type { Settings } from "./settings";

const FOLLOW = "list watch";
// Over a WebSocket the request is a GET, and newer API servers ask for `create` as well.
const CONNECT = "get create";

function may(verbs: string, group: string, resources: string, where: Partial<Right> = {}): Right {
  return { apiGroups: [group], resources: resources.split(" "), verbs: verbs.split(" "), ...where };
}

function only(namespace: string | undefined, name: string | undefined): Partial<Right> {
  return { ...(namespace && { namespace }), ...(name && { resourceNames: [name] }) };
}

function when(condition: unknown, ...rights: Right[]): Right[] {
  return condition ? rights : [];
}

// An API server refuses before it says that a kind is unknown, so finding a product absent takes the right to list it.
const FOR_GATES = [
  may(FOLLOW, "", "nodes pods persistentvolumes persistentvolumeclaims"),
  may(FOLLOW, "apps", "daemonsets deployments statefulsets"),
  may(FOLLOW, "policy", "poddisruptionbudgets"),
  may(FOLLOW, "storage.k8s.io", "csinodes storageclasses volumeattachments"),
  may(FOLLOW, "longhorn.io", "engines instancemanagers nodes replicas settings volumeattachments volumes"),
  may(FOLLOW, "ceph.rook.io", "cephclusters"),
  may(FOLLOW, "", "configmaps", only(undefined, "rook-ceph-pdbstatemap")),
  may(FOLLOW, "velero.io", "backups restores"),
  may(FOLLOW, "tuppr.home-operations.com", "kubernetesupgrades talosupgrades"),
];

const FOR_STEPS = [
  may("get", "", "namespaces", only(undefined, HOME_NAMESPACE)),
  may("get patch", "", "nodes"),
  may("create", "", "pods/eviction"),
  // So that the trial volume is deleted whatever its class would have kept.
  may("patch", "", "persistentvolumes"),
  // The journal's names are not known beforehand, and `create` cannot be tied to a name.
  may("list create patch delete", "", "configmaps", { namespace: HOME_NAMESPACE }),
  may("create", "coordination.k8s.io", "leases", { namespace: HOME_NAMESPACE }),
  may("get patch delete", "coordination.k8s.io", "leases", only(HOME_NAMESPACE, "paceline")),
];

export async function rightsFor(settings: Settings, footprint: Footprint, kube: KubeReader): Promise<Right[]> {
  const { namespace } = settings;
  const own = only(undefined, footprint.serviceAccount);
  return [
    ...FOR_GATES,
    ...FOR_STEPS,
    may("get create delete", "", "pods persistentvolumeclaims", { namespace }),
    may("get", "", "pods/log", { namespace }),
    may("list", "", "events", { namespace }),
    // For running, and refreshing, the stack that declares these.
    may("get", "", "namespaces", only(undefined, namespace)),
    may("get", "", "serviceaccounts", { ...own, namespace }),
    may("get", "rbac.authorization.k8s.io", "clusterroles clusterrolebindings roles rolebindings", own),
    ...forOutages(settings, footprint),
    ...forServices(settings, footprint),
    ...forData(settings, footprint),
    ...(await forChecks(settings, kube)),
    ...footprint.rights,
  ];
}

/** An outage that was accepted is a pod deleted past its budget. */
function forOutages({ outages }: Settings, { longhorn }: Footprint): Right[] {
  const namespaces = outages.budgets.flatMap((budget) => (budget.includes("/") ? budget.split("/", 1) : []));
  if (outages.volumes.length > 0) namespaces.push(longhorn);
  return [...new Set(namespaces)].map((namespace) => may("delete", "", "pods", { namespace }));
}

function forServices({ monitoring, openbao, fences }: Settings, footprint: Footprint): Right[] {
  const [kuredNamespace, kuredName] = footprint.kured?.split("/") ?? [];
  const reachesOpenBao = footprint.openbao || openbao.shares.length > 0 || openbao.initFile;
  return [
    ...throughProxy("get create delete", monitoring.alertmanager),
    ...throughProxy("get", monitoring.prometheus),
    ...when(reachesOpenBao, may(CONNECT, "", "pods/portforward", { namespace: openbao.namespace })),
    ...when(footprint.kured, may("patch", "apps", "daemonsets", only(kuredNamespace, kuredName))),
    ...when(fences.length > 0, may(FOLLOW, "autoscaling", "horizontalpodautoscalers")),
    ...fences.map(({ kind, namespace, name }) => may("get patch", "apps", `${kind}s`, only(namespace, name))),
  ];
}

function throughProxy(verbs: string, endpoint: Endpoint | undefined): Right[] {
  if (!endpoint || "url" in endpoint) return [];
  const { namespace, scheme, service, port } = endpoint;
  return [may(verbs, "", "services/proxy", only(namespace, `${scheme === "https" ? "https:" : ""}${service}:${port}`))];
}

const backupOptions = z.object({ maxAge: z.number().nullish(), namespaces: z.array(z.string()) });

function forData({ gates }: Settings, { cephToolbox, membership, longhorn }: Footprint): Right[] {
  const { maxAge, namespaces } = backupOptions.parse(gates.backups);
  return [
    ...cephToolbox.map((namespace) => may(CONNECT, "", "pods/exec", { namespace })),
    ...when(
      membership || maxAge != null || namespaces.length > 0,
      may(FOLLOW, "velero.io", "backupstoragelocations datauploads podvolumebackups"),
    ),
    ...when(
      membership,
      // The pods are those left bound to a node that has gone.
      may("delete", "", "nodes pods"),
      may("patch delete", "longhorn.io", "nodes", { namespace: longhorn }),
      may("delete", "longhorn.io", "replicas", { namespace: longhorn }),
      may(FOLLOW, "ceph.rook.io", "cephblockpools cephfilesystems cephobjectstores"),
    ),
  ];
}

const text = z.string();
const checkOptions = z.object({
  list: z.array(z.object({ apiVersion: text, kind: text, namespace: text.nullish(), name: text.nullish() })),
});

async function forChecks({ gates }: Settings, kube: KubeReader): Promise<Right[]> {
  const checks = gates.checks?.off ? [] : checkOptions.parse(gates.checks).list;
  const rights = checks.map(async ({ apiVersion, kind, namespace, name }, index) => {
    const served = (await servedKinds(kube, apiVersion)).find((each) => each.kind.toLowerCase() === kind.toLowerCase());
    // The check's own gate reports a kind that is not served.
    if (!served) return [];
    const group = apiVersion.includes("/") ? apiVersion.split("/", 1).join() : "";
    if (group === "" && served.plural === "secrets") {
      throw new InputError(
        `paceline:gates.checks.list[${index}]: the footprint's account is not given Secrets for a check. ` +
          "Check another kind, or make the account yourself.",
      );
    }
    const where = only(served.namespaced ? (namespace ?? undefined) : undefined, name ?? undefined);
    return [may(FOLLOW, group, served.plural, where)];
  });
  return (await Promise.all(rights)).flat();
}
