// Installs the package as a user would, twice, and runs the program in docs/reference/own-program.md.
import { cpSync, existsSync, mkdtempSync, readdirSync, readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { execa } from "execa";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { stringify } from "yaml";
import { idleControlPlane, UP, worker } from "../../drive";
import { withLab } from "../../lab";
import { writeFiles } from "../../lab/files";

const root = mkdtempSync(join(tmpdir(), "paceline-install-"));
const [fromTarball, fromGit] = [join(root, "laptop"), join(root, "from-git")];
const [, program] = /```ts\n(.*?)```/s.exec(readFileSync("docs/reference/own-program.md", "utf8"))!;
/** They only have to compile, or not to where they say so. */
const PROGRAMS = join(__dirname, "programs");
const QUICK_NPM = { npm_config_prefer_offline: "true", npm_config_audit: "false", npm_config_fund: "false" };
const compilerOptions = {
  strict: true,
  skipLibCheck: true,
  target: "es2020",
  module: "commonjs",
  moduleResolution: "node",
  noEmit: true,
};

async function pack(): Promise<string> {
  const { stdout } = await execa`npm pack --silent --pack-destination ${root}`;
  return join(root, stdout.trim());
}

/** A repository of the sources as they are now, committed or not. */
async function publishInGit(): Promise<string> {
  const cwd = join(root, "repository");
  const { include } = JSON.parse(readFileSync("tsconfig.json", "utf8"));
  for (const path of [
    ...include,
    "test",
    "Pulumi.yaml",
    "bundle.mjs",
    "package.json",
    "package-lock.json",
    "tsconfig.json",
    ".gitignore",
  ])
    cpSync(path, join(cwd, path), { recursive: true });
  await execa({ cwd })`git init`;
  await execa({ cwd })`git add .`;
  await execa({ cwd })`git -c user.name=test -c user.email=test@example.com commit --no-gpg-sign -m sources`;
  return `git+file://${cwd}`;
}

/** Into an empty Pulumi project in TypeScript. */
async function install(cwd: string, ...args: string[]): Promise<void> {
  writeFiles(cwd, {
    "Pulumi.yaml": "name: home\nruntime: nodejs\n",
    "package.json": JSON.stringify({
      name: "home",
      main: "index.ts",
      dependencies: { "@pulumi/pulumi": "^3.113.0" },
      devDependencies: { "@types/node": "^20", typescript: "^5.0.0" },
    }),
    "tsconfig.json": JSON.stringify({ compilerOptions }),
    "index.ts": program,
    ...Object.fromEntries(readdirSync(PROGRAMS).map((name) => [name, readFileSync(join(PROGRAMS, name), "utf8")])),
  });
  await execa({ cwd })`npm install --prefer-offline --no-audit --no-fund ${args}`;
}

beforeAll(async () => {
  const [tarball, url] = [await pack(), await publishInGit()];
  await Promise.all([install(fromTarball, "--ignore-scripts", tarball), install(fromGit, url)]);
}, 900_000);
afterAll(() => rmSync(root, { recursive: true }), 900_000);

test.concurrent.each([
  ["a tarball", fromTarball],
  ["git", fromGit],
])("the package from %s has types that compile, no tests, and the project's own SDK", async (_, cwd) => {
  const files = readdirSync(join(cwd, "node_modules/paceline"), { recursive: true, encoding: "utf8" });
  expect(files).toEqual(expect.arrayContaining(["dist/stacks/index.d.ts", "stacks/config.schema.json"]));
  expect(files.filter((file) => /^(dist\/)?test\b|\.test\.|tsbuildinfo/.test(file))).toEqual([]);
  const { stdout: copies } = await execa({ cwd })`npm ls --all --parseable @pulumi/pulumi`;
  expect(copies.split("\n")).toHaveLength(1);
  await execa({ cwd, preferLocal: true })`tsc`;
});

test(
  "each install rolls a node, the second takes over the stack of the first, and a clone installs itself",
  { timeout: 900_000 },
  () =>
    withLab({ nodes: [idleControlPlane(), worker("w-1"), worker("w-2")] }, async (lab) => {
      async function run(cwd: string, command: string, args: string[], exitCode = 0): Promise<string> {
        const result = await lab.run(command, args, { cwd, env: { PWD: cwd, ...QUICK_NPM } });
        expect(Math.sign(result.exitCode), result.output).toBe(exitCode);
        return result.stdout;
      }
      const paceline = (cwd: string, ...args: string[]) => run(cwd, join(cwd, "node_modules/.bin/paceline"), args);
      function configure(cwd: string, node: string, more = {}): void {
        const config = {
          "paceline:version": "v1.13.9",
          "paceline:nodes": [node],
          "paceline:timeouts": { settle: "0s" },
        };
        writeFileSync(join(cwd, "Pulumi.prod.yaml"), `${salt}${stringify({ config: { ...config, ...more } })}`);
      }

      await run(fromTarball, "pulumi", ["stack", "init", "prod"]);
      const salt = readFileSync(join(fromTarball, "Pulumi.prod.yaml"), "utf8");
      configure(fromTarball, "w-1", { "paceline:approve": "other" });
      expect(await run(fromTarball, "pulumi", UP, 1)).toContain("but other was approved");
      expect(existsSync(join(fromTarball, "after.txt"))).toBe(false);
      configure(fromTarball, "w-1");
      expect(await run(fromTarball, "pulumi", ["up", "--yes"])).toMatch(/Previewing.*plan digest.*Updating/s);
      expect(existsSync(join(fromTarball, "after.txt"))).toBe(true);
      expect(await paceline(fromTarball, "report")).toContain("w-1");

      // The steps of w-1 leave the state, by way of the provider that was stored from a folder that has gone.
      renameSync(fromTarball, join(root, "gone"));
      onTestFinished(() => renameSync(join(root, "gone"), fromTarball));
      configure(fromGit, "w-2");
      await run(fromGit, "pulumi", ["stack", "select", "prod"]);
      expect(await run(fromGit, "pulumi", ["up", "--yes"])).toMatch(/Previewing.*plan digest.*Updating/s);
      expect(await paceline(fromGit, "gate", "w-2", "--phase", "post")).toContain("pass");
      const outputs = JSON.parse(await run(fromGit, "pulumi", ["stack", "output", "--json"]));
      expect(outputs).toMatchObject({ greeting: "ready", status: "succeeded", runs: [{ number: 1 }, { number: 2 }] });

      const rolled = lab.report();
      const upgraded = { version: "v1.13.9", reboots: 1, cordoned: false };
      expect(rolled).toMatchObject({ violations: [], nodes: { "w-1": upgraded, "w-2": upgraded } });
      await run(fromGit, "pulumi", ["destroy", "--yes", "--skip-preview"]);
      expect(lab.report()).toEqual(rolled);

      // The README's way: a fresh clone, with nothing installed or compiled.
      const clone = join(root, "repository");
      await run(clone, "pulumi", ["install"]);
      await run(clone, "pulumi", ["stack", "init", "home"]);
      await run(clone, "pulumi", ["config", "set", "paceline:version", "v1.13.9"]);
      expect(await run(clone, "pulumi", ["preview"])).toContain("Talos context");
    }),
);
