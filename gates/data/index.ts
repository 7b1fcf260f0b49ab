import type { Gate } from "../gate";
import { backupsGate } from "./backups/gate";
import { cephGate } from "./ceph/gate";
import { etcdLatencyGate } from "./etcd-latency";
import { machineConfigsGate } from "./machine-configs";
import { shutdownTiersGate } from "./shutdown-tiers";

export const dataGates: Gate[] = [cephGate, backupsGate, etcdLatencyGate, machineConfigsGate, shutdownTiersGate];
