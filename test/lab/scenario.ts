import { existsSync } from "node:fs";
import { join } from "node:path";
import { z } from "zod";
import { parseYaml, readUserFile, validate } from "../../cluster/util/files";
import { duration, listOf, nodeName, version } from "../../cluster/util/schemas";
import { suggestion } from "../../cluster/util/text";

const MAX_NODES = 240;
const LONGHORN_EXTENSIONS = ["iscsi-tools", "util-linux-tools"];

/** A key that may be missing, or left empty in YAML. */
const section = <Schema extends z.ZodType>(schema: Schema) => z.preprocess((value) => value ?? {}, schema).prefault({});
const time = z.union([z.number().nonnegative(), duration], { error: "write a duration, such as 500ms or 2s" });
const strings = section(z.record(z.string(), z.coerce.string()));
const anything = section(z.record(z.string(), z.unknown()));
const hex = z.strictObject({ hex: z.string().regex(/^\s*([0-9a-f]{2}\s*)*$/i, "write pairs of hex digits") });
const files = section(z.record(z.string(), z.union([z.string(), hex], { error: "write text, or { hex: ... }" })));

const node = z.looseObject({
  name: nodeName,
  role: z.enum(["controlplane", "worker"]),
  version,
  files,
  faults: listOf(z.string()),
  labels: strings,
  annotations: strings,
  taints: listOf(z.strictObject({ key: z.string(), value: z.string().optional(), effect: z.string() })),
  cordoned: z.boolean().default(false),
  absent: z.boolean().default(false),
  extensions: z.array(z.string()).optional(),
  kubeletVersion: version.optional(),
});

const volume = z.strictObject({
  name: z.string(),
  namespace: z.string().default("default"),
  replicas: z.array(nodeName).min(1),
  failedReplicas: listOf(nodeName),
  numberOfReplicas: z.int().positive().optional(),
  attachedTo: nodeName.optional(),
  attaching: z.boolean().default(false),
  workload: z.boolean().default(true),
  spec: anything,
});

export const apiFault = z.strictObject({
  kind: z.enum(["vanish", "drop", "lose-reply", "hang", "gone", "429", "500", "503"]),
  /** A regular expression for `METHOD /path?query`. */
  match: z.string().default(""),
  skip: z.int().nonnegative().default(0),
  times: z.number().positive().default(1),
  for: time.default(2000),
});

const timing = z
  .object({
    boot: time.default(500),
    install: time.default(200),
    pull: time.default(100),
    podStart: time.default(100),
    podStop: time.default(100),
    staleReady: time.default(3000),
    attach: time.default(100),
    rebuild: time.default(1200),
    statusLag: time.default(200),
  })
  .catchall(time);

/** What the image factory and the registries lack. They have everything else. */
export const registryTerms = z.strictObject({
  missingVersions: listOf(version),
  withdrawn: listOf(version),
  missingSchematics: listOf(z.string()),
  /** By version. */
  missingExtensions: section(z.record(z.string(), listOf(z.string()))),
  /** Hosts that show nothing without a login. */
  private: listOf(z.string()),
  /** From the operator's computer. The nodes still pull. */
  unreachable: z.boolean().default(false),
});

const shape = {
  os: z.enum(["talos", "flatcar"]).default("talos"),
  kubernetes: version.default("v1.34.3"),
  nodes: listOf(node),
  longhorn: z
    .preprocess((value) => value ?? {}, z.strictObject({ volumes: listOf(volume), settings: strings }))
    .optional(),
  manifests: listOf(
    z.looseObject({ apiVersion: z.string(), kind: z.string(), metadata: z.looseObject({ name: z.string() }) }),
  ),
  /** For a client that knows only 50000. By default a free one, so that labs can run side by side. */
  talosPort: z.int().min(1).max(65_535).optional(),
  missingImages: listOf(z.string()),
  registries: section(registryTerms),
  config: anything,
  files,
  main: z.string().optional(),
  timing: section(timing),
  etcd: section(z.strictObject({ quotaBytes: z.int().positive().optional(), metricsPort: z.int().optional() })),
  apiFaults: listOf(apiFault),
};

export const addonPath = (key: string): string => join(__dirname, "addons", `${key}.ts`);
export const addonKeys = (scenario: object): string[] => Object.keys(scenario).filter((key) => !(key in shape));

const schema = z.looseObject(shape).superRefine((scenario, context) => {
  const complain = (message: string, ...path: PropertyKey[]) => context.addIssue({ code: "custom", message, path });
  const names = scenario.nodes.map(({ name }) => name);
  if (!scenario.nodes.some(({ role, absent }) => role === "controlplane" && !absent))
    complain("list at least one node whose role is controlplane", "nodes");
  if (names.length > MAX_NODES) complain(`the lab holds at most ${MAX_NODES} nodes`, "nodes");
  names.forEach((name, index) => {
    if (names.indexOf(name) < index) complain(`"${name}" is listed twice`, "nodes", index, "name");
  });
  scenario.longhorn?.volumes.forEach(({ replicas, failedReplicas, attachedTo }, index) => {
    for (const name of [...replicas, ...failedReplicas, ...(attachedTo ? [attachedTo] : [])])
      if (!names.includes(name))
        complain(`no node is named "${name}".${suggestion(name, names)}`, "longhorn", "volumes", index);
  });
  for (const key of addonKeys(scenario))
    if (!/^[\w-]+$/.test(key) || !existsSync(addonPath(key)))
      complain(`neither a scenario key nor an add-on.${suggestion(key, Object.keys(shape))}`, key);
});

export type Scenario = z.output<typeof schema>;
export type NodeSpec = z.output<typeof node>;
export type VolumeSpec = z.output<typeof volume>;
export type Timing = z.output<typeof timing>;
export type Files = z.output<typeof files>;

/** `source` is the path of a YAML file, or what such a file would hold. */
export function loadScenario(source: string | object): Scenario {
  const scenario =
    typeof source === "string"
      ? validate(schema, parseYaml(readUserFile(source), source), source)
      : validate(schema, source, "scenario");
  if (scenario.longhorn) for (const spec of scenario.nodes) spec.extensions ??= LONGHORN_EXTENSIONS;
  return scenario;
}
