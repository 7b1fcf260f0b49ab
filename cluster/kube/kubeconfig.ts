import { existsSync } from "node:fs";
import { homedir } from "node:os";
import { delimiter, dirname, join, resolve } from "node:path";
import { KubeConfig } from "@kubernetes/client-node";
import { z } from "zod";
import { InputError } from "../errors";
import { parseYamlDocuments, readUserFile, validate } from "../files";
import { keepPrivate } from "../privacy";
import { listOf, suggestion } from "../values";

export interface ConfigChoice {
  path?: string;
  context?: string;
}

const named = z.looseObject({ name: z.coerce.string() });
const kubeconfigFile = z.object({
  "current-context": z.coerce.string().nullish(),
  clusters: listOf(named),
  users: listOf(named),
  contexts: listOf(named),
});

/** Finds and merges kubeconfig files as kubectl does. The library's own merge rejects a name that two files share. */
export function loadKubeconfig({ path, context }: ConfigChoice): KubeConfig {
  const paths = path ? [path] : defaultPaths().filter((candidate) => existsSync(candidate));
  const merged = new KubeConfig();
  if (paths.length === 0) {
    if (!process.env.KUBERNETES_SERVICE_HOST) {
      throw new InputError("kubeconfig: none found. Set KUBECONFIG, or give its path in paceline:kubeconfig.");
    }
    merged.loadFromCluster();
    return merged;
  }
  for (const file of paths.map(readKubeconfig)) {
    merged.currentContext ||= file.currentContext;
    merged.clusters.push(...file.clusters);
    merged.users.push(...file.users);
    merged.contexts.push(...file.contexts);
  }
  selectContext(merged, context ?? merged.currentContext, paths.join(", "));
  return merged;
}

function defaultPaths(): string[] {
  const listed = process.env.KUBECONFIG?.split(delimiter).filter(Boolean) ?? [];
  return listed.length > 0 ? listed : [join(homedir(), ".kube", "config")];
}

function readKubeconfig(path: string): KubeConfig {
  const [content = {}] = parseYamlDocuments(readUserFile(path), path);
  const config = new KubeConfig();
  // Like kubectl, overlook a broken entry until it is the one in use.
  config.loadFromString(JSON.stringify(validate(kubeconfigFile, content, path)), { onInvalidEntry: "filter" });
  config.makePathsAbsolute(dirname(resolve(path)));
  return config;
}

function selectContext(config: KubeConfig, name: string | undefined, files: string): void {
  const names = config.contexts.map((context) => context.name);
  if (!name || !names.includes(name)) {
    const found = name ? `no context is named "${name}".${suggestion(name, names)}` : "none is set.";
    throw new InputError(`${files}: current-context: ${found} Choose one in paceline:kubeconfig.context.`);
  }
  config.setCurrentContext(name);
  const server = config.getCurrentCluster()?.server;
  if (!server || !URL.canParse(server)) {
    throw new InputError(`${files}: context "${name}" names no cluster with a valid server URL. Add one.`);
  }
  keepPrivate(serverHost(config), "Kubernetes API");
}

export function serverHost(config: KubeConfig): string {
  return new URL(config.getCurrentCluster()?.server ?? "").hostname.replace(/^\[|\]$/g, "");
}
