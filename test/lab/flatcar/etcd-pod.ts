// kubeadm's etcd pod. An exec in it runs the real etcdctl against the node's real member.
import { join } from "node:path";
import type { LabContext } from "../context";
import type { ExecResult } from "../node/containers";
import type { FlatcarNode } from "./node";
import { runReal } from "./real-program";

const [DATA, PKI] = ["/var/lib/etcd", "/etc/kubernetes/pki/etcd"];
const CHANGES = /^(move-leader|defrag|alarm disarm|member remove)/;

export function etcdPod({ host }: FlatcarNode, quotaBytes?: number) {
  const mounts = Object.entries({ "etcd-data": DATA, "etcd-certs": PKI });
  return {
    image: "registry.k8s.io/etcd:3.4.16-0",
    annotations: { "lab/behaviour": "run" },
    container: {
      command: [
        "etcd",
        `--advertise-client-urls=https://${host.address}:2379`,
        `--cert-file=${PKI}/server.crt`,
        "--client-cert-auth=true",
        `--data-dir=${DATA}`,
        `--key-file=${PKI}/server.key`,
        `--listen-client-urls=https://127.0.0.1:2379,https://${host.address}:2379`,
        `--name=${host.name}`,
        `--peer-cert-file=${PKI}/peer.crt`,
        `--peer-key-file=${PKI}/peer.key`,
        `--trusted-ca-file=${PKI}/ca.crt`,
        ...(quotaBytes ? [`--quota-backend-bytes=${quotaBytes}`] : []),
      ],
      volumeMounts: mounts.map(([name, mountPath]) => ({ name, mountPath })),
    },
    volumes: mounts.map(([name, path]) => ({ name, hostPath: { path, type: "DirectoryOrCreate" } })),
  };
}

/** The lab's members speak plain HTTP on other ports, so the connection's flags are checked here and then replaced. */
export async function execInEtcd(
  lab: LabContext,
  node: FlatcarNode,
  [program, ...args]: string[],
): Promise<ExecResult> {
  const { host } = node;
  if (program !== "etcdctl")
    return { exitCode: 127, stderr: `exec: "${program}": executable file not found in $PATH\n` };
  const required = [
    "--endpoints=https://127.0.0.1:2379",
    `--cacert=${PKI}/ca.crt`,
    `--cert=${PKI}/server.crt`,
    `--key=${PKI}/server.key`,
  ];
  if (!required.every((flag) => args.includes(flag)))
    return { exitCode: 1, stderr: "Error: context deadline exceeded\n" };

  const rest = args.filter((word) => !required.includes(word));
  if (rest.some((word) => /^--(endpoints|cluster|discovery)/.test(word) || (word.includes("/") && !isInData(word))))
    return { exitCode: 2, stderr: `the lab does not simulate: etcdctl ${rest.join(" ")}\n` };
  const change = CHANGES.exec(rest.join(" "))?.[0];
  if (change) host.countChange(`etcdctl ${change}`);
  node.writeLiveFiles();
  const onDisk = rest.map((word) => (isInData(word) ? join(host.disk, word) : word));
  return runReal(lab, "etcdctl", [`--endpoints=${host.etcdUrl}`, ...onDisk]);
}

function isInData(path: string): boolean {
  return join(path).startsWith(`${DATA}/`);
}
