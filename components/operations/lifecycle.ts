import type { Operation } from "../step";

export const lifecycleOperations: Operation[] = [];
