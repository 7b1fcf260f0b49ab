import type { z } from "zod";

/** Under Pulumi, which keeps a debugger attached, compiling a schema costs about this many parses. */
const WORTH_COMPILING = 50;

const uses = new WeakMap<z.ZodType, number>();

/** As the schema's own `safeParse`, which would compile it at its first use. Most are used only a few times. */
export function safeParse<Schema extends z.ZodType>(
  schema: Schema,
  value: unknown,
): z.ZodSafeParseResult<z.output<Schema>> {
  const count = (uses.get(schema) ?? 0) + 1;
  uses.set(schema, count);
  return schema.safeParse(value, count < WORTH_COMPILING ? { jitless: true } : undefined);
}
