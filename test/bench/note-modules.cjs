// Preloaded into a Pulumi command's Node processes. Each keeps a list of its modules in the folder BENCH_MODULES.
const { renameSync, writeFileSync } = process.getBuiltinModule("node:fs");

const path = `${process.env.BENCH_MODULES}/${process.pid}`;
const args = [...process.argv];
let count = 0;

function note() {
  const files = Object.keys(require.cache).filter((file) => file !== __filename);
  if (files.length === count) return;
  count = files.length;
  writeFileSync(path, JSON.stringify({ args, files }));
  renameSync(path, `${path}.json`);
}

// The engine kills the provider, which so has no exit.
setInterval(note, 250).unref();
process.on("exit", note);
