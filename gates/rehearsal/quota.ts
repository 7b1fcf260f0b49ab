import type { PodSpec } from "../../cluster/kube/pod-specs";
import { parseQuantity } from "../../cluster/kube/quantity";
import { limitsOf, requestsOf } from "../scheduler/room";

/** Whether a quota's refusal of a second pod would stand once `first` had given its share back. */
export function outlastsFirstPod(message: string, first: PodSpec): boolean {
  const [, ...lists] = /requested: (\S+), used: (\S+), limited: (\S+)/.exec(message) ?? [];
  const [requested, used, limited] = lists.map(amountsIn);
  if (!requested) return true;
  return [...requested].some(([resource, amount]) => {
    const [, share, name = ""] = /^(?:(limits)\.|requests\.|count\/)?(.*)$/.exec(resource) ?? [];
    const freed = (share ? limitsOf(first) : requestsOf(first))[name] ?? 0;
    return (used?.get(resource) ?? 0) - freed + amount > (limited?.get(resource) ?? 0);
  });
}

/** `pods=1,requests.cpu=100m`. */
function amountsIn(list: string): Map<string, number> {
  const pairs = list.split(",").map((pair) => pair.split("="));
  return new Map(pairs.map(([resource = "", amount = ""]) => [resource, parseQuantity(amount)]));
}
