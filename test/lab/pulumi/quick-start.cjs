// Preloaded into a lab's commands under LAB_QUICK_START. The same libraries run, but load in half the time.
const { existsSync, mkdirSync, renameSync } = process.getBuiltinModule("node:fs");
const { join, resolve } = process.getBuiltinModule("node:path");
const Module = process.getBuiltinModule("node:module");

const CHECKOUT = resolve(process.env.LAB_CHECKOUT ?? join(__dirname, "../../.."));
// `npm ci` empties this, so nothing in it outlives the libraries that it was made from.
const CACHE = join(CHECKOUT, "node_modules/.cache/paceline");
/** ES modules of hundreds of files, with what Paceline takes from each. */
const BUNDLED = { "@kubernetes/client-node": "{ Exec, KubeConfig, PortForward }", execa: "*" };
/** What Pulumi's SDK loads at once, and seldom uses. */
const DEFERRED = ["@npmcli/arborist", "../../typescript-shim"];

function bundleOf(library) {
  const path = join(CACHE, `${library.replaceAll("/", "-")}.cjs`);
  if (existsSync(path)) return path;
  const stdin = { contents: `export ${BUNDLED[library]} from "${library}"`, resolveDir: CHECKOUT };
  const outfile = `${path}.${process.pid}`;
  mkdirSync(CACHE, { recursive: true });
  module.require("esbuild").buildSync({ stdin, outfile, bundle: true, platform: "node", logLevel: "error" });
  renameSync(outfile, path);
  return path;
}

/** Node keeps quiet when a library requires this deprecated module, but takes the loader below for the user's code. */
function punycodeForLibrary() {
  const { noDeprecation } = process;
  process.noDeprecation = true;
  const punycode = process.getBuiltinModule("node:punycode");
  process.noDeprecation = noDeprecation;
  return punycode;
}

const load = Module._load;
Module._load = function (request, parent, ...rest) {
  if (!parent?.filename?.startsWith(`${CHECKOUT}/`)) return load(request, parent, ...rest);
  if (request === "punycode" && parent.filename.includes("/node_modules/")) return punycodeForLibrary();
  if (Object.hasOwn(BUNDLED, request)) return load(bundleOf(request), parent);
  if (!DEFERRED.includes(request)) return load(request, parent, ...rest);
  let loaded;
  return new Proxy({}, { get: (_, key) => key === "__esModule" || (loaded ??= load(request, parent))[key] });
};
