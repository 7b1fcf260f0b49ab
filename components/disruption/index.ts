// Every call that disrupts the cluster is sent from this folder, each straight after a clearance of its own.
// The linter refuses such a call anywhere else.
export { cordon, cordonUnfit, uncordon } from "./cordon";
export { defragment, handOverLeadership } from "./etcd";
export { evict, isKnownDown, leftOn, NotEmpty } from "./eviction";
export { confirmConfig, discardStaged, stageConfig, tryConfig } from "./machine-config";
export {
  allowReinstall,
  awaitMayRemove,
  deleteNode,
  forceOut,
  removeEtcdMember,
  requireDead,
  unmarkOutOfService,
} from "./removal";
export {
  awaitCalm,
  awaitMayGoDown,
  awaitMayUpgradeKubernetes,
  BootChanged,
  install,
  reboot,
  shutDown,
  switchSlot,
  upgradeKubernetes,
} from "./take-down";
