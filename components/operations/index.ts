import { InputError } from "../../cluster/errors";
import type { OperationName } from "../../gates/gate";
import type { Operation } from "../step";
import { defrag } from "./defrag";
import { kubernetes } from "./kubernetes";
import { lifecycleOperations } from "./lifecycle";
import { reboot } from "./reboot";
import { rollback } from "./rollback";
import { upgrade } from "./upgrade";

const operations: Operation[] = [upgrade, rollback, reboot, kubernetes, defrag, ...lifecycleOperations];

export function operationNamed(name: OperationName): Operation {
  const operation = operations.find((candidate) => candidate.name === name);
  if (!operation) throw new InputError(`paceline:operation: this release cannot do "${name}".`);
  return operation;
}
