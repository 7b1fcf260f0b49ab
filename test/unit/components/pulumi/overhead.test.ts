import { createRequire } from "node:module";
import { expect, onTestFinished, test } from "vitest";
import { dropRegistrationMessages, withoutStackTraces } from "../../../../components/pulumi/overhead";

test("the debug messages of a program's other resources still reach the engine", async () => {
  const log = createRequire(import.meta.url)("@pulumi/pulumi/log");
  const { debug } = log;
  onTestFinished(() => void (log.debug = debug));
  const sent = [];
  log.debug = (text) => sent.push(text);
  dropRegistrationMessages();

  const others = ["Registering resource: t=aws:s3:Bucket, name=b", "paceline: a line of the user's"];
  for (const text of [...others, "Registering resource: t=pulumi-nodejs:dynamic/paceline:Drain"]) await log.debug(text);
  expect(sent).toEqual(others);
});

test("errors have their stack traces again afterwards, even if the resource is refused", () => {
  expect(() => withoutStackTraces(() => JSON.parse("{"))).toThrow();
  expect(new Error().stack).toContain("overhead.test.ts");
});
