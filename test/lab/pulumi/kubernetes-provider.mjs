// Stands in for pulumi-resource-kubernetes. It applies and deletes plain objects, and waits for no readiness.
import { randomBytes } from "node:crypto";
import { existsSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { execa } from "execa";
import { servePlugin } from "./plugin.mjs";

let connection = [];

async function kubectl(args, object) {
  const result = await execa("kubectl", [...connection, ...args, "-f", "-"], {
    input: JSON.stringify(object),
    reject: false,
  });
  if (result.failed) throw new Error(result.stderr);
  return result.stdout;
}

const apply = async (object) =>
  JSON.parse(
    await kubectl(
      ["apply", "--server-side", "--field-manager=pulumi-kubernetes", "--validate=false", "-o", "json"],
      object,
    ),
  );

/** The setting is a path, or the file's content. */
function kubeconfigPath(setting) {
  if (existsSync(setting)) return setting;
  const path = join(process.env.LAB_DIRECTORY, `provider-${process.pid}.kubeconfig`);
  writeFileSync(path, setting, { mode: 0o600 });
  return path;
}

servePlugin("kubernetes", {
  configure({ kubeconfig, context, namespace }) {
    const flags = { kubeconfig: kubeconfig && kubeconfigPath(kubeconfig), context, namespace };
    connection = Object.entries(flags).flatMap(([flag, value]) => (value ? [`--${flag}=${value}`] : []));
  },
  check(urn, olds, news) {
    const name =
      news.metadata?.name ?? olds.metadata?.name ?? `${urn.split("::").at(-1)}-${randomBytes(4).toString("hex")}`;
    return { ...news, metadata: { ...news.metadata, name } };
  },
  replaces(live, news) {
    const isMoved = ["name", "namespace"].some(
      (key) => news.metadata[key] && news.metadata[key] !== live.metadata[key],
    );
    const isRebound = news.roleRef && !isDeepStrictEqual({ ...live.roleRef, ...news.roleRef }, live.roleRef);
    return [...(isMoved ? ["metadata"] : []), ...(isRebound ? ["roleRef"] : [])];
  },
  async create(_urn, inputs) {
    const outputs = await apply(inputs);
    return { id: [outputs.metadata.namespace, outputs.metadata.name].filter(Boolean).join("/"), outputs };
  },
  update: (_live, news) => apply(news),
  delete: (live) => kubectl(["delete", "--ignore-not-found", "--wait=false"], live),
});
