// Builds what the package runs: one file that holds Paceline and its libraries, and the entry points that lead into it.
// Loaded from their thousand own files, they would take longer than all the rest of a preview.
import { mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join, relative } from "node:path";
import { fileURLToPath, pathToFileURL } from "node:url";
import { build } from "esbuild";

process.chdir(dirname(fileURLToPath(import.meta.url)));

const BUNDLE = "dist/paceline.js";
/** They share the bundle, so that a user's gate gets the same kinds and the same zod as the code that loads it. */
const ENTRIES = ["stacks/index", "stacks/program", "cli/main", "components/pulumi/provider"];
/** Most previews never call these. Each gets a file in dist/lib, which is loaded on first use. */
const SELDOM_USED = [
  "@kubernetes/client-node/dist/exec.js",
  "@kubernetes/client-node/dist/portforward.js",
  "@marcbachmann/cel-js",
  "../locales/index.js",
  "commander",
  "cron-parser",
  "execa",
  "https-proxy-agent",
  "jsonpath-plus",
  "node-fetch",
  "openid-client",
  "socks-proxy-agent",
];

const OPTIONS = {
  bundle: true,
  platform: "node",
  target: "node20",
  // The SDK keeps the program's state, so there must be one copy of it. It has loaded gRPC already.
  external: ["@pulumi/*", "@grpc/grpc-js"],
  // Names stay, for stack traces.
  minifyWhitespace: true,
  lineLimit: 120,
  metafile: true,
  logLevel: "warning",
};

/** The source of each file in dist/lib. */
const libraries = {};

const onFirstUse = {
  name: "on first use",
  setup(bundler) {
    bundler.onResolve({ filter: /./ }, async ({ path, kind, resolveDir, namespace, pluginData }) => {
      if (namespace === "lazy") return { path, external: true };
      if (pluginData || !SELDOM_USED.includes(path)) return undefined;
      const { path: source, errors } = await bundler.resolve(path, { kind, resolveDir, pluginData: true });
      const name = path.match(/[\w-]+/g).join("-");
      libraries[name] = source;
      return { path: name, namespace: "lazy", errors };
    });
    bundler.onLoad({ filter: /./, namespace: "lazy" }, async ({ path }) => {
      const exported = Object.keys(await import(pathToFileURL(libraries[path])));
      const names = exported.filter((name) => !["default", "__esModule", "module.exports"].includes(name));
      const contents = `
        const load = () => require("./lib/${path}.js");
        module.exports = (...args) => load().default(...args);
        for (const name of ${JSON.stringify(names)})
          Object.defineProperty(module.exports, name, { enumerable: true, get: () => load()[name] });`;
      return { contents };
    });
  },
};

/** The Kubernetes client's two indexes lead to all of its generated API, of which Paceline uses none. */
const withoutGeneratedApi = {
  name: "without generated API",
  setup(bundler) {
    bundler.onLoad({ filter: /client-node.dist.index\.js$/ }, () => ({
      contents: `
        export { KubeConfig } from "./config.js";
        export { Exec } from "@kubernetes/client-node/dist/exec.js";
        export { PortForward } from "@kubernetes/client-node/dist/portforward.js";`,
    }));
    bundler.onLoad({ filter: /client-node.dist.gen.index\.js$/ }, () => ({
      contents: `export * from "./configuration.js"; export * from "./servers.js";`,
    }));
  },
};

/** Code that asks where an entry point is gets the file in dist. */
const entryPaths = {
  name: "entry paths",
  setup(bundler) {
    bundler.onResolve({ filter: /^\./ }, ({ kind, path, resolveDir }) =>
      kind === "require-resolve"
        ? { path: `./${relative(".", join(resolveDir, path))}.js`, external: true }
        : undefined,
    );
  },
};

async function entryText(entry) {
  const load = `require("${relative(join("dist", dirname(entry)), BUNDLE)}")["${entry}"]()`;
  if (entry === "cli/main") return `#!/usr/bin/env node\n${load};\n`;
  const { metafile } = await build({ entryPoints: [`${entry}.ts`], format: "esm", write: false, metafile: true });
  // One by one, which is how Node finds the names for an `import`.
  const names = Object.values(metafile.outputs)[0].exports.map((name) => `exports.${name} = loaded.${name};\n`);
  return `Object.defineProperty(exports, "__esModule", { value: true });\nconst loaded = ${load};\n${names.join("")}`;
}

function licensesOf(inputs) {
  const folders = inputs.flatMap((path) => /^(.*\/)?node_modules\/(@[^/]+\/)?[^/]+/.exec(path)?.[0] ?? []);
  return [...new Set(folders)].sort().map((folder) => {
    const { name, version, license } = JSON.parse(readFileSync(join(folder, "package.json"), "utf8"));
    const files = readdirSync(folder).filter((file) => /^(licen[cs]e|notice)/i.test(file));
    const texts = files.map((file) => readFileSync(join(folder, file), "utf8"));
    return [`${name} ${version} (${license})`, ...texts].join("\n\n");
  });
}

// An earlier build may have left other files, which would be shipped.
mkdirSync("dist", { recursive: true });
for (const file of readdirSync("dist", { recursive: true }))
  if (/\.(js|json|tsbuildinfo)$/.test(file)) rmSync(join("dist", file));

const contents = ENTRIES.map((entry) => `exports["${entry}"] = () => require("./${entry}");`).join("\n");
const plugins = [entryPaths, onFirstUse, withoutGeneratedApi];
const main = await build({ ...OPTIONS, stdin: { contents, resolveDir: "." }, outfile: BUNDLE, plugins });
const lib = await build({ ...OPTIONS, entryPoints: libraries, outdir: "dist/lib" });
for (const entry of ENTRIES) {
  mkdirSync(join("dist", dirname(entry)), { recursive: true });
  writeFileSync(`dist/${entry}.js`, await entryText(entry), { mode: entry === "cli/main" ? 0o755 : 0o644 });
}
const inputs = [main, lib].flatMap(({ metafile }) => Object.keys(metafile.inputs));
writeFileSync("dist/licenses.txt", licensesOf(inputs).join(`\n\n${"-".repeat(80)}\n\n`));
