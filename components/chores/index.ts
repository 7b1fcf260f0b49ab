import type { Chore } from "../step";
import { fences } from "./fences";
import { silences } from "./silences";
import { unseal } from "./unseal";
import { webhook } from "./webhook";

export const chores: Chore[] = [silences, fences, unseal, webhook];
