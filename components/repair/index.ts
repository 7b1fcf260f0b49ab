export { proveStorage, type StorageProof } from "./attach";
export { removeLeftovers } from "./leftovers";
export { type Migrated, migrateStores, pullRepairImage } from "./migrate";
export { chooseClass } from "./storage-class";
