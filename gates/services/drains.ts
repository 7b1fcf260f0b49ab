import type { OperationName } from "../gate";

/** Whether the operation takes nodes out of service, and so has chores done around them. */
export function drains(operation: OperationName): boolean {
  return !["kubernetes", "defrag", "add"].includes(operation);
}
