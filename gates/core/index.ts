import type { Gate } from "../gate";

export const coreGates: Gate[] = [];
