import type { NodeHook } from "../framework/step";
import { nodeEvents } from "./events";
import { fences } from "./fences";
import { kuredHold } from "./kured";
import { silences } from "./silences";
import { taints } from "./taints";
import { unseal } from "./unseal";
import { webhook } from "./webhook";

export const nodeHooks: NodeHook[] = [silences, fences, unseal, kuredHold, taints, nodeEvents, webhook];
