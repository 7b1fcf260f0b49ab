import type { Gate } from "../gate";
import { checksGate } from "./checks";

export const customGates: Gate[] = [checksGate];
