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
/** The SDK keeps the program's state, so there must be one copy of it. It has loaded gRPC already. */
const EXTERNAL = ["@pulumi/*", "@grpc/grpc-js"];
/** Most runs never call these, so they are set up on first use. */
const SELDOM_USED =
  /^(execa|cron-parser|@marcbachmann\/cel-js|(https|socks)-proxy-agent|node-fetch|openid-client|jsonpath-plus)$/;

const onFirstUse = {
  name: "on first use",
  setup(bundler) {
    bundler.onResolve({ filter: SELDOM_USED }, async ({ path, kind, resolveDir, pluginData }) => {
      if (pluginData) return undefined;
      const real = await bundler.resolve(path, { kind, resolveDir, pluginData: true });
      return { path: relative(".", real.path), namespace: "lazy", errors: real.errors };
    });
    bundler.onLoad({ filter: /./, namespace: "lazy" }, async ({ path }) => {
      const names = Object.keys(await import(pathToFileURL(path))).filter((name) => name !== "default");
      const contents = `
        const load = () => require(${JSON.stringify(`./${path}`)});
        module.exports = (...args) => load().default(...args);
        for (const name of ${JSON.stringify(names)})
          Object.defineProperty(module.exports, name, { enumerable: true, get: () => load()[name] });`;
      return { contents, resolveDir: "." };
    });
  },
};

/** The Kubernetes client's two indexes lead to all of its generated API, of which Paceline uses none. */
const withoutGeneratedApi = {
  name: "without generated API",
  setup(bundler) {
    const only = (...files) => ({ contents: files.map((file) => `export * from "./${file}.js";`).join("\n") });
    bundler.onLoad({ filter: /client-node.dist.index\.js$/ }, () => only("config", "exec", "portforward"));
    bundler.onLoad({ filter: /client-node.dist.gen.index\.js$/ }, () => only("configuration", "servers"));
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
  const load = `require(${JSON.stringify(relative(join("dist", dirname(entry)), BUNDLE))})[${JSON.stringify(entry)}]()`;
  if (entry === "cli/main") return `#!/usr/bin/env node\n${load};\n`;
  const { metafile } = await build({ entryPoints: [`${entry}.ts`], format: "esm", write: false, metafile: true });
  // One by one, which is how Node finds the names for an `import`.
  const names = Object.values(metafile.outputs)[0].exports.map((name) => `exports.${name} = loaded.${name};\n`);
  return `Object.defineProperty(exports, "__esModule", { value: true });\nconst loaded = ${load};\n${names.join("")}`;
}

function licencesOf(inputs) {
  const folders = inputs.flatMap((path) => /^node_modules\/(.*node_modules\/)?(@[^/]+\/)?[^/]+/.exec(path)?.[0] ?? []);
  return [...new Set(folders)].sort().map((folder) => {
    const { name, version, license } = JSON.parse(readFileSync(join(folder, "package.json"), "utf8"));
    const files = readdirSync(folder).filter((file) => /^(licen[cs]e|notice)/i.test(file));
    return [`${name} ${version} (${license})`, ...files.map((file) => readFileSync(join(folder, file), "utf8"))];
  });
}

// An earlier release's build leaves a file here for each module.
mkdirSync("dist", { recursive: true });
for (const file of readdirSync("dist", { recursive: true }))
  if (/\.js(on)?$/.test(file) && !ENTRIES.includes(file.slice(0, -3)) && `dist/${file}` !== BUNDLE)
    rmSync(join("dist", file));

const contents = ENTRIES.map((entry) => `exports["${entry}"] = () => require("./${entry}");`).join("\n");
const { metafile } = await build({
  bundle: true,
  platform: "node",
  target: "node20",
  external: EXTERNAL,
  metafile: true,
  stdin: { contents, resolveDir: "." },
  outfile: BUNDLE,
  plugins: [entryPaths, onFirstUse, withoutGeneratedApi],
  // Comments go, and with them the few characters that would make V8 hold the text at twice its size.
  minifyWhitespace: true,
  lineLimit: 120,
});
for (const entry of ENTRIES) {
  mkdirSync(join("dist", dirname(entry)), { recursive: true });
  writeFileSync(`dist/${entry}.js`, await entryText(entry), { mode: entry === "cli/main" ? 0o755 : 0o644 });
}
const licences = licencesOf(Object.keys(metafile.outputs[BUNDLE].inputs)).map((parts) => parts.join("\n\n"));
writeFileSync("dist/licenses.txt", licences.join(`\n\n${"-".repeat(80)}\n\n`));
