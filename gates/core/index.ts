import type { Gate } from "../gate";
import { drain } from "./drain";
import { etcd } from "./etcd";
import { image } from "./image";
import { longhorn } from "./longhorn";
import { membership } from "./membership";
import { nodes } from "./nodes";
import { rivals } from "./rivals";
import { versions } from "./versions";

export { budgetsOf } from "../evictable";
export { findEtcdLeader, readEtcd } from "./etcd-view";
export { declaredLastReplicas } from "./longhorn/removal";
export { describeBoot, FINISH_BOOT } from "./nodes";
export { fixForReturning } from "./returning";
export { isOurCordon, OUR_CORDON } from "./turn";

export const coreGates: Gate[] = [membership, nodes, etcd, versions, image, drain, longhorn, rivals];
