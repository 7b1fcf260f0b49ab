import type { Gate } from "../gate";

export const dataGates: Gate[] = [];
