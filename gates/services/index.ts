import type { Gate } from "../gate";
import { alertsGate } from "./alerts";
import { fencesGate } from "./fences";
import { openbaoGate } from "./openbao";
import { silencesGate } from "./silences";

export const serviceGates: Gate[] = [silencesGate, alertsGate, openbaoGate, fencesGate];
