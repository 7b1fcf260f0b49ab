import { posix } from "node:path";
import { z } from "zod";
import { projectPath } from "../../cluster/paths";
import { listOf, nodeName, suggestion, version } from "../../cluster/values";
import { PARSER_NAMES } from "./iscsi/parsers";
import { isSpecific, oneLine } from "./signature";

const REPAIR_IMAGE =
  "docker.io/library/busybox:1.37.0@sha256:a7dbc319b1438115a207e11930dc4bb3e643dcb3ec0bdd694bb36cd8fad289ec";

const NEVER_DISPOSABLE = [
  ...["/boot", "/dev", "/proc", "/sys", "/system", "/usr", "/etc/iscsi", "/etc/kubernetes"],
  ...["containerd", "etcd", "iscsi", "kubelet", "longhorn", "rook"].map((folder) => `/var/lib/${folder}`),
];

export const disposition = z.enum(["recreate", "validate", "migrate", "accept"]);
export type Disposition = z.infer<typeof disposition>;

export const survives = z.strictObject({
  reboot: z.boolean().default(true).describe("Whether it outlives a reboot."),
  upgrade: z.boolean().default(true).describe("Whether it outlives an upgrade."),
  rollback: z.boolean().default(true).describe("Whether a rollback leaves it as the newer release left it."),
});

const text = z.string().trim().min(1);
const reason = text.optional().describe("Why the risk is accepted. It goes in the record.");

function oneOf<const Choice extends Disposition>(...choices: Choice[]): z.ZodType<Choice> {
  const tidy = (value: unknown): unknown => (typeof value === "string" ? value.trim().toLowerCase() : value);
  return z.preprocess(tidy, z.enum(choices, { error: `this store takes ${choices.join(" or ")}` }));
}

/** Its key may be left empty. */
function section<Schema extends z.ZodType>(schema: Schema): z.ZodPrefault<z.ZodType<z.output<Schema>>> {
  return z.preprocess((value) => value ?? {}, schema).prefault({});
}

const NEEDS_REASON = { path: ["reason"], message: "accept turns this store's blockers into warnings, so say why" };

const iscsi = z
  .strictObject({
    disposition: oneOf("validate", "migrate", "accept")
      .default("validate")
      .describe(
        "validate: an unreadable record blocks. migrate: the lines at fault are removed, with a backup. " +
          "accept: it only warns, though a new volume must still attach after the reboot.",
      ),
    reason,
    image: text.default(REPAIR_IMAGE).describe("For the repair and attach pods. It needs sh and busybox's tools."),
    parsers: section(z.record(version, z.enum(PARSER_NAMES))).describe(
      "The open-iscsi build of an OS release, such as {v1.14.2: 2.1.13}. It overrides the built-in table.",
    ),
    storageClass: text.optional().describe("For the volume that proves attachment. By default a Longhorn class."),
    skipTrial: text
      .optional()
      .describe("Does without that volume. The value is your reason, which goes in the record."),
  })
  .refine((store) => store.disposition !== "accept" || store.reason, NEEDS_REASON);

const uefi = z.strictObject({
  disposition: oneOf("validate", "accept")
    .default("validate")
    .describe("Under either, a predicted installer failure blocks unless an entry under exceptions covers it."),
  reason,
});

const fingerprinted = z.strictObject({
  disposition: oneOf("validate", "accept").default("validate").describe("Under either, it is only fingerprinted."),
  reason,
});

const ownStore = z
  .strictObject({
    path: text
      .regex(/^\/./, "give an absolute path on the node, other than /")
      .transform((path) => posix.resolve(path))
      .optional()
      .describe("A file or folder on the node."),
    module: projectPath
      .optional()
      .describe("A module whose default export is a Store, relative to the project's folder."),
    disposition: oneOf("validate", "recreate", "accept")
      .default("validate")
      .describe(
        "validate: its findings count. accept: they only warn. " +
          "recreate: the path is set aside after the drain, and must be back once the node is in service.",
      ),
    reason,
    nodes: listOf(nodeName).describe("The nodes that have it. By default all."),
    disposable: z.boolean().default(false).describe("Its owner rebuilds the path from nothing. Needed for recreate."),
    required: z.boolean().default(false).describe("A node that lacks the path blocks."),
    readBy: text.default("not stated").describe("What reads the path."),
    when: text.default("not stated").describe("When it is read."),
    survives: section(survives).describe("What the path outlives."),
    changesByItself: z.boolean().default(false).describe("The path changes in normal running, as a log does."),
  })
  .refine((store) => store.disposition !== "accept" || !(store.module ?? store.required) || store.reason, NEEDS_REASON)
  .superRefine(({ path, disposition, disposable }, context) => {
    if (disposition !== "recreate") return;
    const refuse = (message: string): void => context.addIssue({ code: "custom", path: ["disposition"], message });
    if (!path || !disposable) return refuse("recreate is only for a store with a path and disposable: true");
    const overlaps = (kept: string): boolean =>
      `${kept}/`.startsWith(posix.join(path, "/")) || path.startsWith(`${kept}/`);
    const kept = NEVER_DISPOSABLE.find(overlaps);
    if (kept) refuse(`recreate would disturb ${kept}, which is never disposable. Name another path, or use validate`);
  });
export type OwnStore = z.infer<typeof ownStore>;

const builtIn = {
  iscsi: section(iscsi).describe("open-iscsi's node records."),
  uefi: section(uefi).describe("The firmware's boot entries."),
  etcd: section(fingerprinted).describe("etcd's data."),
  machineConfig: section(fingerprinted).describe("The node's configuration."),
};

const stores = z
  .object(builtIn)
  .catchall(section(ownStore))
  .superRefine(
    (all, context) => {
      for (const [name, store] of ownStores(all)) {
        if (Boolean(store.path) !== Boolean(store.module)) continue;
        const hint = suggestion(name, Object.keys(builtIn));
        context.addIssue({
          code: "custom",
          path: [name],
          message: `give your own store either path or module.${hint}`,
        });
      }
    },
    { when: ({ issues }) => issues.every((issue) => issue.path?.length) },
  );

export function ownStores(all: Record<string, unknown>): [string, OwnStore][] {
  return Object.entries(all).filter((entry): entry is [string, OwnStore] => !Object.hasOwn(builtIn, entry[0]));
}

const exception = z.strictObject({
  node: z.preprocess((name) => name ?? "", nodeName).describe("The one node."),
  store: z
    .literal("uefi", { error: "write uefi: exceptions are for installer errors, which no other store causes" })
    .describe("The store at fault."),
  signature: z
    .string()
    .transform(oneLine)
    .refine(isSpecific, "too short or too general, so it would match other errors. Paste the error up to its end")
    .describe("Literal text of the installer's error, with its cause."),
  reason: text.describe("Why the defect stays. It goes in the record."),
  expires: z
    .union([z.iso.date(), z.iso.datetime({ offset: true })], {
      error: "write a date, such as 2027-06-30, or a time with its zone, such as 2027-06-30T18:00:00Z",
    })
    .nullish()
    .transform((value) => value ?? undefined)
    .optional()
    .describe("A date, which holds to the end of that day in UTC, or a time. By default never."),
});
export type Exception = z.infer<typeof exception>;

export const storePolicy = {
  stores: section(stores).describe("What to do about each kind of state that a node keeps. Other keys add your own."),
  exceptions: listOf(exception).describe("Installer errors that you accept, each on one node."),
};
