import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { editorSchema, formatted, MARK, referenceTables } from "../../config-reference";

const [PAGE, SCHEMA] = ["docs/config.md", "stacks/config.schema.json"];
const STALE = "run `npm run docs`";

test("the reference page is up to date", async () => {
  const [introduction] = readFileSync(PAGE, "utf8").split(MARK);
  const page = await formatted(`${introduction}${MARK}\n\n${referenceTables()}`, PAGE);
  await expect(page, STALE).toMatchFileSnapshot(`../../../${PAGE}`);
});

test("the schema for editors is up to date", async () => {
  const schema = await formatted(JSON.stringify(editorSchema()), SCHEMA);
  await expect(schema, STALE).toMatchFileSnapshot(`../../../${SCHEMA}`);
});
