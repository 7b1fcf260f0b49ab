import type { Chore } from "../step";

export const chores: Chore[] = [];
