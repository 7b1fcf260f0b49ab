// The real API server, controller manager and scheduler.
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import type { LabContext } from "../context";
import { kubeconfig } from "./pki";

const CONTROLLERS = [
  ...["deployment", "replicaset", "statefulset", "daemonset", "job", "cronjob", "ttl-after-finished", "disruption"],
  ...["serviceaccount", "serviceaccount-token", "clusterrole-aggregation", "namespace", "garbagecollector", "podgc"],
  ...["persistentvolume-binder", "pvc-protection", "pv-protection", "taint-eviction-controller", "resourcequota"],
];

/** Talos enforces the baseline Pod Security Standard everywhere but in kube-system. kubeadm enforces nothing. */
function admission(os: string): object {
  const configuration = {
    apiVersion: "pod-security.admission.config.k8s.io/v1",
    kind: "PodSecurityConfiguration",
    defaults: { enforce: os === "talos" ? "baseline" : "privileged" },
    exemptions: { namespaces: ["kube-system"] },
  };
  return {
    apiVersion: "apiserver.config.k8s.io/v1",
    kind: "AdmissionConfiguration",
    plugins: [{ name: "PodSecurity", configuration }],
  };
}

/** Resolves when the API server is ready. The other two are then on their way. */
export async function startControlPlane(lab: LabContext, etcdUrl: string): Promise<void> {
  const { pki, kube, processes, life } = lab;
  const file = (name: string, content: object) => {
    writeFileSync(join(lab.directory, name), JSON.stringify(content), { mode: 0o600 });
    return join(lab.directory, name);
  };
  const run = (program: string, flags: Record<string, string | number | boolean>) => {
    const args = Object.entries({ profiling: false, ...flags }).map(([flag, value]) => `--${flag}=${value}`);
    const child = processes.daemon(program, join(lab.bin, program), args);
    child.once("exit", () => void life.background(() => Promise.reject(new Error(`${program} has exited.`))));
  };

  const { hostname, port } = new URL(kube.url);
  run("kube-apiserver", {
    "etcd-servers": etcdUrl,
    "bind-address": hostname,
    "advertise-address": hostname,
    "secure-port": port,
    "endpoint-reconciler-type": "none",
    "service-cluster-ip-range": "10.96.0.0/16",
    "tls-cert-file": pki.server.certFile,
    "tls-private-key-file": pki.server.keyFile,
    "client-ca-file": pki.ca.certFile,
    "requestheader-client-ca-file": pki.ca.certFile,
    "requestheader-allowed-names": "front",
    "requestheader-username-headers": "X-Remote-User",
    "requestheader-group-headers": "X-Remote-Group",
    "service-account-issuer": "https://kubernetes.default.svc",
    "service-account-key-file": pki.server.keyFile,
    "service-account-signing-key-file": pki.server.keyFile,
    "enable-bootstrap-token-auth": true,
    "authorization-mode": "RBAC",
    "allow-privileged": true,
    "admission-control-config-file": file("admission.json", admission(lab.scenario.os)),
    "disable-admission-plugins": "TaintNodesByCondition",
    "kubelet-preferred-address-types": "InternalIP",
    "feature-gates": "TranslateStreamCloseWebsocketRequests=false",
    "enable-priority-and-fairness": false,
  });
  await life.until("the API server", async () => (await kube.call("GET", "/readyz")).status === 200);

  const client = {
    kubeconfig: file("controllers.kubeconfig", kubeconfig(kube.url, pki)),
    "leader-elect": false,
    "secure-port": 0,
    "kube-api-qps": 1000,
    "kube-api-burst": 1000,
  };
  run("kube-controller-manager", {
    ...client,
    controllers: CONTROLLERS.join(),
    "service-account-private-key-file": pki.server.keyFile,
    "root-ca-file": pki.ca.certFile,
    "pvclaimbinder-sync-period": "3s",
    "flex-volume-plugin-dir": join(lab.directory, "flex"),
  });
  run("kube-scheduler", client);
}
