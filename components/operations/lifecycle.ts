import type { Operation } from "../step";
import { add } from "./membership/add";
import { rebuild } from "./membership/rebuild";
import { replace } from "./membership/replace";

export const lifecycleOperations: Operation[] = [add, replace, rebuild];
