import type { Gate } from "../gate";

export const serviceGates: Gate[] = [];
