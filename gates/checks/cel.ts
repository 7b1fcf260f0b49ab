import { Environment, EvaluationError } from "@marcbachmann/cel-js";
import { z } from "zod";

export type Variables = Record<"object" | "status", Map<string, unknown>>;

/** What an expression made of one object. An error, such as a missing field, may clear when the object changes. */
export type Outcome = { value: unknown } | { fault: string };

let made: Environment | undefined;

/** Made on first use, since most stacks have no checks. */
function environment(): Environment {
  // Mixed lists such as ["a", 1] are valid in Go's CEL, for which users' expressions were written.
  return (made ??= new Environment({ homogeneousAggregateLiterals: false })
    .registerVariable("object", "dyn")
    .registerVariable("status", "dyn"));
}

export const expression = z
  .string()
  .trim()
  .superRefine((text, context) => {
    const { error, type } = environment().check(text);
    if (error) {
      const place = error.range ? ` at character ${error.range.start + 1}` : "";
      const message = `not valid CEL (${error.summary}${place}). Correct it; the variables are object and status`;
      context.addIssue({ code: "custom", message });
    } else if (type !== "bool" && type !== "dyn") {
      context.addIssue({ code: "custom", message: `gives ${type}. Write an expression that is true or false` });
    }
  });

export function compile(text: string): (variables: Variables) => Outcome {
  const program = environment().parse(text);
  return (variables) => {
    try {
      return { value: program(variables) as unknown };
    } catch (error) {
      if (error instanceof EvaluationError) return { fault: error.summary };
      throw error;
    }
  };
}

export function variablesOf(json: Record<string, unknown>): Variables {
  const object = celMap(json);
  const status = object.get("status");
  return { object, status: status instanceof Map ? (status as Variables["status"]) : new Map<string, unknown>() };
}

/** A Map, since the library takes an object with a key named `constructor` for an instance of some class. */
function celMap(json: object): Map<string, unknown> {
  return new Map(Object.entries(json).map(([key, value]) => [key, celValue(value)]));
}

/** Kubernetes reads a whole number as an int, and CEL does no arithmetic between an int and a double. */
function celValue(json: unknown): unknown {
  if (typeof json === "number") return Number.isInteger(json) && Math.abs(json) < 2 ** 63 ? BigInt(json) : json;
  if (Array.isArray(json)) return json.map(celValue);
  return typeof json === "object" && json !== null ? celMap(json) : json;
}
