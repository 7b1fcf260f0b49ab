// A node's machine configuration, and the call that replaces it.
import { randomBytes } from "node:crypto";
import { status } from "@grpc/grpc-js";
import semver from "semver";
import { parseAllDocuments, stringify } from "yaml";
import type { Host } from "../host";
import type { KubernetesComponents } from "./kubernetes-upgrade";
import type { TalosSpec } from "./spec";
import { type Methods, StatusError } from "./wire";

const MODES = { reboot: 0, auto: 1, noReboot: 2, staged: 3 };

const hasKubernetesDocuments = (version: string) => semver.gte(version, "1.14.0-0");

/** Some of the kinds of document that came with 1.14. */
const NEW_IN_1_14 = /^(Kube(let|APIServer|ControllerManager|Scheduler)|FilesystemTrim)Config$/;

/** One kind that a release does not know makes the whole configuration unreadable to it. */
export function whyUnreadable(config: string, version: string): string | undefined {
  if (hasKubernetesDocuments(version)) return undefined;
  const kinds = parseAllDocuments(config).map((document) => String(document.get("kind")));
  const unknown = kinds.find((kind) => NEW_IN_1_14.test(kind));
  return unknown && `error decoding document: "${unknown}" "v1alpha1": not registered`;
}

/** From 1.14, a generated configuration has a document for each Kubernetes component. */
export function generateConfig(
  host: Host,
  version: string,
  kubernetes: KubernetesComponents,
  more: TalosSpec["machineConfig"],
): string {
  const legacy = {
    version: "v1alpha1",
    machine: {
      type: host.role,
      token: `lab000.${randomBytes(8).toString("hex")}`,
      network: { hostname: host.name },
      ...more?.machine,
    },
    cluster: { clusterName: "lab", ...more?.cluster },
  };
  const documents = [legacy, ...(hasKubernetesDocuments(version) ? kubernetes.documents() : [])];
  return documents.map((document) => stringify(document)).join("---\n");
}

/** Talos also refuses unknown keys and bad values, for which the lab has no tables. */
function checkConfig(config: string, version: string): void {
  const refuse = (cause: string) => new StatusError(status.INVALID_ARGUMENT, cause);
  const documents = parseAllDocuments(config);
  if (documents.length === 0) throw refuse("config not found");
  const [error] = documents.flatMap(({ errors }) => errors);
  if (error) throw refuse(`decode error: yaml: ${error.code}`);
  const unreadable = whyUnreadable(config, version);
  if (unreadable) throw refuse(unreadable);
  if (!documents.some((document) => document.get("version") === "v1alpha1")) {
    throw refuse(
      "the applied machine configuration doesn't contain v1alpha1 config, did you mean to patch the machine config instead?",
    );
  }
}

function resolveMode(mode: number, version: string): number {
  const neverReboots = semver.gte(version, "1.14.0-0");
  if (mode === MODES.noReboot || mode === MODES.staged) return mode;
  if (neverReboots && mode === MODES.auto) return MODES.noReboot;
  const cause =
    neverReboots && mode === MODES.reboot
      ? "the REBOOT mode is not supported, please use AUTO or NO_REBOOT modes instead"
      : "the lab does not simulate trials of a configuration, or modes that may reboot";
  throw new StatusError(status.UNIMPLEMENTED, cause);
}

export const configMethods: Methods = {
  "MachineService.ApplyConfiguration": {
    role: "os:admin",
    changes: true,
    async handle({ node }, request: { data: Buffer; mode: number; dryRun: boolean }) {
      const config = request.data.toString();
      checkConfig(config, node.version);
      const mode = resolveMode(request.mode, node.version);
      if (request.dryRun) return { mode };
      if (node.hasFault("config-refused")) throw new Error("failed to save the configuration: no space left on device");
      node.savedConfig = config;
      if (mode === MODES.noReboot) await node.activate(config);
      return { mode };
    },
  },
};
