import { expect, test } from "vitest";
import { parseYaml, parseYamlDocuments } from "../../../../cluster/util/files";
import { problemsOf } from "../../stand-ins/files";

const mapOf = (size: number) => Array.from({ length: size }, (_, index) => `label-${index}: a`).join("\n");

/** In processor time, which a busy machine does not stretch. */
function costOf(text: string): number {
  const before = process.cpuUsage();
  parseYaml(text, "big.yaml");
  return process.cpuUsage(before).user;
}

test("one large map costs about as much as the same keys in many small ones", () => {
  const spread = Array.from({ length: 300 }, () => `- ${mapOf(100).replaceAll("\n", "\n  ")}`).join("\n");
  const allowed = 4 * costOf(spread);
  expect(costOf(mapOf(30_000))).toBeLessThan(allowed);
});

test.each([
  ["at the top", "a: 1\nb: 2\na: 3", 3],
  ["in a list's entry", "nodes:\n  - name: a\n    name: b", 3],
  ["in flow style, once in quotes", 'a: 1\nb: { c: 1, "c": 2 }', 2],
  ["in a later document", "a: 1\n---\na: 1\na: 2", 4],
])("a key that is repeated %s is refused by its line", (_, text, line) => {
  expect(problemsOf(() => parseYamlDocuments(text, "f.yaml"))).toEqual([
    `f.yaml:${line}: not valid YAML (duplicate key). Correct that line.`,
  ]);
});

test("a key may recur in another map, or override a merged one", () => {
  const text = "x: &x { a: 1 }\ny: &y { b: 1 }\nz:\n  <<: *x\n  <<: *y\n  a: 2";
  expect(parseYaml(text, "f.yaml")).toMatchObject({ z: { a: 2, b: 1 } });
});

test.each([
  ["```yaml\na: 1\n```\n", /^f.yaml:1: a Markdown fence/],
  ["a: 1\n```\n", /^f.yaml:2: a Markdown fence/],
  ["a:\n\u00a0\u00a0b: 1\n", /^f.yaml:2: a no-break space/],
  ["a:\n  - b: 1\n  \u00a0 c: 2\n", /^f.yaml:3: a no-break space/],
  ["a: 1\nb:\u00a02\n", /^f.yaml:2: a no-break space/],
  ["a:\n  -\u00a0b\n", /^f.yaml:2: a no-break space/],
])("what pasting leaves in %j is named", (text, problem) => {
  expect(problemsOf(() => parseYamlDocuments(text, "f.yaml"))).toEqual([expect.stringMatching(problem)]);
});

test("a no-break space or a fence within a value is text", () => {
  const text = 'a: 5\u00a0GB # \u00a0\nb: |\n  ```\n  \u00a0c\nd: "\u00a0"';
  expect(parseYaml(text, "f.yaml")).toEqual({ a: "5\u00a0GB", b: "```\n\u00a0c\n", d: "\u00a0" });
});
