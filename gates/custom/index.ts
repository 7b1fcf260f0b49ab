import type { Gate } from "../gate";

export const customGates: Gate[] = [];
