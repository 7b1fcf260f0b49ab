// A Pulumi project with one stack, on the file backend. Its files are written directly, since each `pulumi` call is slow.
import { createHash } from "node:crypto";
import { existsSync, mkdirSync, readFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { homedir } from "node:os";
import { delimiter, dirname, join, resolve } from "node:path";
import { parse, stringify } from "yaml";
import { kubeconfig } from "../cluster/pki";
import type { LabContext } from "../context";
import { writeFiles } from "../files";
import { declaredNames, declaredOutages, type Outages } from "../referee";
import { suppliedProgram, suppliedPrograms } from "../supplied";
import { cacheDirectory, DYNAMIC_PROVIDER, LANGUAGE_HOST, RESOURCE_PLUGINS } from "../tools";

const CHECKOUT = resolve(process.env.LAB_CHECKOUT ?? join(__dirname, "../../.."));
const [PROJECT, STACK, MAIN] = ["paceline", "lab", "stacks/main.js"];
const SECRET_SIGNATURE = "4dabf18193072939515e22adb298388d";

const quote = (word: string) => `'${word.replaceAll("'", `'\\''`)}'`;
const node = (script: string) => `${quote(suppliedProgram("node") ?? process.execPath)} ${quote(script)} "$@"`;

function writeScript(path: string, line: string): void {
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, `#!/bin/sh\n${line}\n`, { mode: 0o755 });
}

function link(target: string, path: string): void {
  mkdirSync(dirname(path), { recursive: true });
  rmSync(path, { force: true });
  symlinkSync(target, path);
}

export class Project {
  readonly directory: string;
  private readonly configFile: string;
  private readonly stateFile: string;
  private readonly home: string;

  constructor(private readonly lab: LabContext) {
    this.directory = join(lab.directory, "project");
    this.configFile = join(this.directory, `Pulumi.${STACK}.yaml`);
    this.stateFile = join(lab.directory, "state/.pulumi/stacks", PROJECT, `${STACK}.json`);
    this.home = join(lab.directory, "pulumi");
  }

  /** Gives the environment in which commands run. */
  create(): Record<string, string> {
    const { directory, scenario, api, pki } = this.lab;
    const runtime = { name: "nodejs", options: { typescript: false } };
    const workspace = createHash("sha1").update(join(this.directory, "Pulumi.yaml")).digest("hex");
    writeFiles(directory, {
      kubeconfig: stringify(kubeconfig(api.url, pki)),
      "project/Pulumi.yaml": stringify({ name: PROJECT, runtime, main: scenario.main ?? MAIN }),
      "project/package.json": JSON.stringify({ name: "lab-project", private: true }),
      "state/.pulumi/meta.yaml": "version: 1\n",
      [`pulumi/workspaces/${PROJECT}-${workspace}-workspace.json`]: JSON.stringify({ stack: STACK }),
    });
    writeFiles("/", {
      [this.stateFile]: JSON.stringify({ version: 3, checkpoint: { stack: `organization/${PROJECT}/${STACK}` } }),
    });
    writeFiles(this.directory, scenario.files, (text) => this.fill(text));
    this.setConfig(scenario.config);
    this.useCheckout();
    link(join(CHECKOUT, "node_modules"), join(directory, "node_modules"));
    writeScript(join(directory, "bin/lab-node"), `exec ${node(join(__dirname, "../node/lab-node.mjs"))}`);
    this.supplyPlugins();
    return this.environment();
  }

  /** Runs this built checkout from now on, as after a user has installed another release. */
  useCheckout(checkout = CHECKOUT): void {
    // Another release may start from another file.
    const { main } = parse(readFileSync(join(checkout, "Pulumi.yaml"), "utf8"));
    link(join(checkout, main), join(this.directory, MAIN));
    link(checkout, join(this.directory, "node_modules", PROJECT));
    writeScript(join(this.lab.directory, "bin/paceline"), `exec ${node(join(checkout, "dist/cli/main.js"))}`);
  }

  /** Replaces the stack's config. Keys have no `paceline:` prefix. */
  setConfig(config: Record<string, unknown>): void {
    const entries = Object.entries(config).map(([key, value]) => [
      key.includes(":") ? key : `${PROJECT}:${key}`,
      value,
    ]);
    const filled: unknown = JSON.parse(this.fill(JSON.stringify(Object.fromEntries(entries))));
    writeFileSync(this.configFile, stringify({ ...this.settings(), config: filled }));
  }

  outages(): Outages {
    return declaredOutages.parse(this.configured("outages"));
  }

  parked(): string[] {
    return declaredNames.parse(this.configured("parked"));
  }

  private configured(key: string): unknown {
    const value = this.settings().config?.[`${PROJECT}:${key}`];
    // `pulumi config set` without --path stores JSON as a string.
    return typeof value === "string" ? parse(value) : value;
  }

  /** As `pulumi stack output --json` gives them. */
  outputs(): Record<string, unknown> {
    type State = { checkpoint: { latest?: { resources?: { type: string; outputs?: Record<string, unknown> }[] } } };
    const mask = (_: string, value: unknown) =>
      value && typeof value === "object" && SECRET_SIGNATURE in value ? "[secret]" : value;
    const { checkpoint } = JSON.parse(readFileSync(this.stateFile, "utf8"), mask) as State;
    return checkpoint.latest?.resources?.find(({ type }) => type === "pulumi:pulumi:Stack")?.outputs ?? {};
  }

  private settings(): { config?: Record<string, unknown> } {
    return (existsSync(this.configFile) && (parse(readFileSync(this.configFile, "utf8")) as object)) || {};
  }

  private fill(text: string): string {
    return text.replace(/\{\{([\w:.-]+)\}\}/g, (whole, key: string) => {
      const value = this.lab.placeholders.get(key);
      if (value === undefined && key.startsWith("address:")) throw new Error(`${whole} names no node of the scenario.`);
      return value ?? whole;
    });
  }

  /** Stand-ins go where the engine keeps downloaded plugins, and only for those that are missing. */
  private supplyPlugins(): void {
    const plugins = join(this.home, "plugins");
    // The engine prefers those on PATH or beside itself, where there are any.
    const host = join(__dirname, "language-host.mjs");
    writeScript(join(plugins, "language-nodejs-v3.125.0", LANGUAGE_HOST), `exec ${node(host)}`);
    // As the official script does, it starts the project's SDK, and does not `exec`, which decides what a signal reaches.
    const provider = `"$(node -p 'require.resolve("@pulumi/pulumi/cmd/dynamic-provider")')"`;
    writeScript(join(plugins, "resource-pulumi-nodejs-v3.125.0", DYNAMIC_PROVIDER), `node ${provider} "$@"\nexit $?`);
    for (const name of RESOURCE_PLUGINS) {
      const manifest = readFileSync(join(CHECKOUT, "node_modules/@pulumi", name, "package.json"), "utf8");
      const { version } = JSON.parse(manifest) as { version: string };
      const folder = `resource-${name}-v${version}`;
      const program = `pulumi-resource-${name}`;
      const downloaded = join(process.env.PULUMI_HOME ?? join(homedir(), ".pulumi"), "plugins", folder, program);
      const real = suppliedPrograms().get(program) ?? downloaded;
      const line = existsSync(real) ? `${quote(real)} "$@"` : node(join(__dirname, `${name}-provider.mjs`));
      writeScript(join(plugins, folder, program), `exec ${line}`);
    }
  }

  private environment(): Record<string, string> {
    const { directory, bin, env } = this.lab;
    // Nothing of the user's own clusters, backends or proxies may reach a command in the lab.
    const isForeign = (name: string) => /^(PULUMI_|PACELINE_|KUBERNETES_|TALOS|SIDERO|OMNI|VITEST)|_proxy$/i.test(name);
    const inherited = Object.entries(process.env).filter(([name]) => !isForeign(name));
    return {
      ...(Object.fromEntries(inherited) as Record<string, string>),
      PWD: this.directory,
      KUBECONFIG: join(directory, "kubeconfig"),
      KUBECACHEDIR: join(directory, "kube-cache"),
      TALOSCONFIG: join(directory, "no-talosconfig"),
      PULUMI_HOME: this.home,
      PULUMI_BACKEND_URL: `file://${join(directory, "state")}`,
      PULUMI_CONFIG_PASSPHRASE: "lab",
      PULUMI_SKIP_UPDATE_CHECK: "true",
      PULUMI_DISABLE_AUTOMATIC_PLUGIN_ACQUISITION: "true",
      NODE_COMPILE_CACHE: join(cacheDirectory, "node"),
      ...env,
      PATH: [join(directory, "bin"), env.PATH, bin, process.env.PATH].filter(Boolean).join(delimiter),
    };
  }
}
