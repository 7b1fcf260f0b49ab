// Loads a built checkout with its clock, sockets, disk and Pulumi replaced. The product's own code is not changed.
import { existsSync, readFileSync } from "node:fs";
import { createRequire, isBuiltin } from "node:module";
import { dirname, join, resolve } from "node:path";
import { compileFunction } from "node:vm";
import { transformSync } from "esbuild";
import * as yaml from "yaml";
import type { Network } from "../network";
import { memoryFiles } from "./files";
import { httpsModule, kubeconfigModule } from "./kube-wire";
import type { Process } from "./process";
import { engineModule, pulumiSdk, valuesOf } from "./pulumi";
import { endpointModule, talosconfigModule } from "./talos-wire";
import { timeGlobals, timersPromises } from "./timers";

/** The libraries that set timers, and so are loaded as the product is. */
const KEEPS_TIME = /node_modules\/(p-retry|retry)\//;
/** These two hold one update's state. */
const LOADED_FOR_EACH_UPDATE = ["stacks/program", "components/pulumi/provider"];

export interface Session {
  update: Process;
  network: Network;
  env?: Record<string, string>;
}

export class Product {
  private readonly idle: Copy[] = [];
  private readonly dist: string;

  constructor(checkout: string) {
    // The modules from which the bundle is made, since it has no seams. The first release ran them from dist.
    this.dist = resolve(checkout, existsSync(join(checkout, "bundle.mjs")) ? "build" : "dist");
    if (!existsSync(this.dist)) throw new Error(`${checkout} is not built. Run \`npm run build\` there.`);
  }

  /** Gives the stack's new outputs, or nothing if the process ended before it had them. */
  async up(session: Session): Promise<Record<string, unknown> | undefined> {
    const copy = this.idle.pop() ?? new Copy(this.dist);
    const { update } = session;
    const outputs = await Promise.race([copy.runProgram(session), update.ended.then(() => undefined)]);
    update.end();
    // What is left of this update must have run dry before the next one uses its modules.
    await update.clock.sleep(1);
    this.idle.push(copy);
    return outputs;
  }
}

/** One set of the product's modules. Updates that overlap each need their own. */
class Copy {
  private session!: Session;
  private readonly modules = new Map<string, { exports: unknown }>();
  private readonly globals: Record<string, unknown>;
  private readonly standIns: Record<string, () => unknown>;

  constructor(private readonly dist: string) {
    const session = () => this.session;
    const update = () => this.session.update;
    const files = memoryFiles(() => this.session.network.disk);
    const cwd = process.cwd();
    const env = new Proxy({}, { get: (_, name: string) => this.session.env?.[name] });
    this.globals = { ...timeGlobals(update), process: { env, cwd: () => cwd, once() {} } };
    const sdk = () => pulumiSdk(update, (id) => this.load(id));
    this.standIns = {
      "node:fs": () => files["node:fs"],
      "node:fs/promises": () => files["node:fs/promises"],
      "node:https": () => httpsModule(session),
      "node:timers/promises": () => timersPromises(update),
      "@kubernetes/client-node": () => ({}),
      execa: () => ({}),
      yaml: () => ({ ...yaml, parseAllDocuments }),
      "@pulumi/pulumi": sdk,
      [this.fileOf("components/pulumi/sdk")]: sdk,
      [this.fileOf("components/pulumi/engine")]: () => engineModule(update),
      [this.fileOf("cluster/kube/kubeconfig")]: () => kubeconfigModule,
      [this.fileOf("cluster/talos/talosconfig")]: () => talosconfigModule(session),
      [this.fileOf("cluster/talos/endpoint")]: () =>
        endpointModule(session, <Exports>(path: string) => this.load(this.fileOf(path)) as Exports),
    };
  }

  runProgram(session: Session): Promise<Record<string, unknown>> {
    this.session = session;
    for (const path of LOADED_FOR_EACH_UPDATE) this.modules.delete(this.fileOf(path));
    return valuesOf({ ...(this.load(this.fileOf("stacks/program")) as object) });
  }

  private fileOf(path: string): string {
    return join(this.dist, `${path}.js`);
  }

  private load(id: string): unknown {
    let module = this.modules.get(id);
    if (module) return module.exports;
    module = { exports: {} };
    this.modules.set(id, module);
    const standIn = this.standIns[id];
    if (standIn) return (module.exports = standIn());
    const isOwn = (id.startsWith(this.dist) || KEEPS_TIME.test(id)) && id.endsWith(".js");
    if (!isOwn) return (module.exports = createRequire(this.dist)(id));

    const locate = (name: string): string => (name in this.standIns || isBuiltin(name) ? name : resolveFrom(id, name));
    const require = Object.assign((name: string) => this.load(locate(name)), { resolve: locate });
    const scope = { ...this.globals, module, exports: module.exports, require, __filename: id, __dirname: dirname(id) };
    compile(id, Object.keys(scope))(...Object.values(scope));
    return module.exports;
  }
}

/** Nodes give the same few texts again and again, and parsing them would be a tenth of a run. */
const parsed = new Map<string, unknown>();
function parseAllDocuments(text: string, options: yaml.ParseOptions & yaml.SchemaOptions): unknown {
  const key = `${options.schema} ${text}`;
  if (!parsed.has(key)) parsed.set(key, yaml.parseAllDocuments(text, options));
  return parsed.get(key);
}

const resolved = new Map<string, string>();
function resolveFrom(file: string, name: string): string {
  const key = `${file} ${name}`;
  if (!resolved.has(key)) resolved.set(key, createRequire(file).resolve(name));
  return resolved.get(key)!;
}

const compiled = new Map<string, ReturnType<typeof compileFunction>>();
function compile(filename: string, parameters: string[]): ReturnType<typeof compileFunction> {
  if (!compiled.has(filename)) {
    const source = readFileSync(filename, "utf8");
    const code = KEEPS_TIME.test(filename) ? transformSync(source, { format: "cjs" }).code : source;
    compiled.set(filename, compileFunction(code, parameters, { filename }));
  }
  return compiled.get(filename)!;
}
