export { CannotAttach, proveStorage, type StorageProof } from "./attach";
export { hasLeftovers, removeLateArrivals, removeLeftovers } from "./leftovers";
export { type Migrated, migrateStores, pullRepairImage } from "./migrate";
export { judgeTrial, OR_SKIP_TRIAL } from "./trial-survey";
