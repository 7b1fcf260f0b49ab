// The real kubeadm, as it would run on a control-plane node: for tokens and the certificate upload only.
import { join } from "node:path";
import { stringify } from "yaml";
import { kubeconfig } from "../cluster/pki";
import type { ExecResult } from "../node/containers";
import type { FlatcarNode } from "./node";
import { runReal } from "./real-program";

const ADMIN_CONF = "/etc/kubernetes/admin.conf";
const CONFIG = "/etc/kubernetes/kubeadm.yaml";
const PKI = "/etc/kubernetes/pki";

export async function kubeadm(node: FlatcarNode, args: string[]): Promise<ExecResult | undefined> {
  const { host, lab } = node;
  const uploads = args.slice(0, 3).join(" ") === "init phase upload-certs";
  if (!lab || (args[0] !== "token" && !uploads)) return undefined;
  if (host.role !== "controlplane" || !host.joined)
    return { exitCode: 1, stderr: `failed to load admin kubeconfig: open ${ADMIN_CONF}: no such file or directory\n` };

  const onDisk = (path: string) => join(host.disk, path);
  const apiVersion = "kubeadm.k8s.io/v1beta4";
  // Left to its defaults, kubeadm would ask the Internet for a version, and this computer for a container runtime.
  const documents = [
    {
      apiVersion,
      kind: "InitConfiguration",
      // Only validated, which a loopback address is not. The upload goes to the server in the kubeconfig.
      localAPIEndpoint: { advertiseAddress: "192.0.2.1" },
      nodeRegistration: { name: host.name, criSocket: `unix://${onDisk("/run/containerd/containerd.sock")}` },
    },
    {
      apiVersion,
      kind: "ClusterConfiguration",
      kubernetesVersion: lab.scenario.kubernetes,
      certificatesDir: onDisk(PKI),
    },
  ];
  node.write({
    [ADMIN_CONF]: stringify(kubeconfig(lab.api.url, lab.pki)),
    [CONFIG]: documents.map((document) => stringify(document)).join("---\n"),
    [`${PKI}/ca.crt`]: lab.pki.ca.cert,
    [`${PKI}/ca.key`]: lab.pki.ca.key,
  });
  const config = uploads ? [`--config=${onDisk(CONFIG)}`] : [];
  return runReal(lab, "kubeadm", [...args, `--kubeconfig=${onDisk(ADMIN_CONF)}`, ...config]);
}
