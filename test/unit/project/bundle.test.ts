// The built package, each time in a new process.
import { readFileSync } from "node:fs";
import { resolve } from "node:path";
import { execa } from "execa";
import { expect, test } from "vitest";

const INDEX = JSON.stringify(resolve("dist/stacks/index.js"));
const printed = async (...args: string[]) => JSON.parse((await execa(process.execPath, args)).stdout);

test("`import` finds each name that `require` does", async () => {
  const names = ["Roll", "kinds", "rule", "traitsOf", "z"];
  const code = `import { ${names} } from ${INDEX}; console.log(JSON.stringify([${names}].every(Boolean)))`;
  expect(await printed("--input-type=module", "-e", code)).toBe(true);
  expect(await printed("-p", `JSON.stringify(Object.keys(require(${INDEX})).sort())`)).toEqual(names);
});

test("it takes no library from node_modules but Pulumi's SDK and what that loads, and never the compiler", async () => {
  const code = `
    for (const part of ["metadata", "resource", "stackReference", "runtime/config"]) require("@pulumi/pulumi/" + part);
    const before = Object.keys(require.cache);
    require(${INDEX});
    require("./dist/components/pulumi/provider.js");
    JSON.stringify([before, Object.keys(require.cache).filter((file) => !before.includes(file))])`;
  const [before, added] = await printed("-p", code);
  expect(added).toContain(resolve("dist/paceline.js"));
  expect(added.filter((file) => file.includes("node_modules"))).toEqual([]);
  expect(before.filter((file) => /node_modules\/typescript|vendor\/typescript/.test(file))).toEqual([]);
});

test("a seldom used library is loaded when it is called, and not before", async () => {
  const code = `
    const loaded = () => Object.keys(require.cache).filter((file) => file.includes("/dist/lib/"));
    const { z } = require(${INDEX});
    require("./dist/components/pulumi/provider.js");
    JSON.stringify([loaded(), typeof z.locales.fr().localeError, loaded().length])`;
  expect(await printed("-p", code)).toEqual([[], "function", 1]);
});

// Node keeps quiet about these inside node_modules, where a checkout's bundle is not.
test("it uses nothing of which a later Node would warn in every preview", () => {
  const deprecated = /require\("(node:)?url"\)\.parse\b|require\("(node:)?punycode"\)|new Buffer\(/g;
  expect(readFileSync("dist/paceline.js", "utf8").replaceAll("\n", "").match(deprecated)).toBeNull();
});

test("it carries the licences of the libraries in it", () => {
  const text = readFileSync("dist/licenses.txt", "utf8");
  expect(text).toMatch(/^zod [\d.]+ \(MIT\)\n\nMIT License/m);
  expect(text).toMatch(/^@kubernetes\/client-node [\d.]+ \(Apache-2.0\)\n\s+Apache License/m);
});
