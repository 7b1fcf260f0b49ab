// The operator's own checks: CEL over any Kubernetes resource, with the variables and meaning that tuppr gives them.
import { z } from "zod";
import type { KubeReader } from "../../cluster/kube/client";
import { type ServedKind, servedKinds } from "../../cluster/kube/discovery";
import { groupOf, type Kind, type KubeObject, metadata, nameOf } from "../../cluster/kube/kinds";
import { InputError } from "../../cluster/util/errors";
import { duration, listOf } from "../../cluster/util/schemas";
import { listSome, suggestion } from "../../cluster/util/text";
import type { ClusterView } from "../framework/cluster-view";
import { couldNotRead, type Finding, type Gate, blockOrWait, type GateContext } from "../framework/gate";
import { traitsOf } from "../framework/operations";
import { LIST_WATCH, rule, type Rule } from "../framework/permissions";
import { withoutOurTaint } from "../kubernetes/taint";
import { compile, expression, type Variables, variablesOf } from "./cel";
import { selector, selectorText } from "./selector";

const word = z.string().trim().min(1);

export const check = z
  .strictObject({
    apiVersion: word
      .regex(/^([a-z0-9][-a-z0-9.]*\/)?[a-z0-9]+$/, "write it as in the object itself, such as v1 or apps/v1")
      .describe("The objects' API version, such as ceph.rook.io/v1."),
    kind: word.describe("The objects' kind, such as CephCluster."),
    name: word.nullish().describe("Check only the object of this name, which must exist."),
    namespace: word.nullish().describe("By default, every namespace."),
    labelSelector: selector.nullish().describe("Check only the objects that match. At least one must."),
    expr: expression.describe("CEL over `object` and `status`. It must be true of every object."),
    timeout: duration.nullish().describe("Lengthens the wait for the gates, if it is longer than `timeouts.recover`."),
    description: z.string().trim().nullish().describe("Names the check in messages."),
  })
  .refine(({ name, labelSelector }) => !(name && labelSelector), {
    path: ["labelSelector"],
    error: "give either name or labelSelector, not both",
  });
type Check = z.infer<typeof check>;

const options = z.object({
  list: listOf(check).describe("Your own checks. All must hold before each node and after it."),
});
type Options = z.infer<typeof options>;

interface Checked extends KubeObject {
  variables: Variables;
}

type Reading = { check: Check } & ({ objects: Checked[] } | { otherKinds: string[] } | { error: unknown });

export const checksGate: Gate<Reading[], Options> = {
  name: "checks",
  phases: ["pre", "post"],
  options,
  timeout: ({ list }) => Math.max(0, ...list.map(({ timeout }) => timeout ?? 0)),
  // In a run, each check reports for itself what it may not read.
  permissions: async ({ purpose, kube }, { list, off }: Options & { off?: string }) =>
    purpose === "run" || off
      ? []
      : (await Promise.all(list.map((check, index) => rulesFor(kube, check, index)))).flat(),

  async read(view, _context, { list }) {
    if (list.length === 0) return undefined;
    return Promise.all(list.map((check) => readObjects(view, check).catch((error: unknown) => ({ check, error }))));
  },

  judge(readings, context) {
    const away = context.phase === "pre" || traitsOf(context).nodeIsDead ? context.excused : [];
    return readings.flatMap((reading, index) =>
      judgeCheck(reading, index, context).map((finding) => {
        if (away.length === 0 || finding.verdict !== "wait" || !("objects" in reading)) return finding;
        // An expression does not say why it is false. If the excused node is why, waiting would keep it out for ever.
        return { verdict: "warn", found: `${finding.found}; not waiting, since ${listSome(away)} may be the cause` };
      }),
    );
  },
};

async function rulesFor(
  kube: KubeReader,
  { apiVersion, kind, namespace, name }: Check,
  index: number,
): Promise<Rule[]> {
  const served = (await servedKinds(kube, apiVersion)).find((each) => each.kind.toLowerCase() === kind.toLowerCase());
  // The gate reports a kind that is not served.
  if (!served) return [];
  const group = groupOf({ apiVersion });
  if (group === "" && served.plural === "secrets") {
    throw new InputError(
      `paceline:gates.checks.list[${index}]: the footprint's account is not given Secrets for a check. ` +
        "Check another kind, or make the account yourself.",
    );
  }
  return [
    rule(LIST_WATCH, group, served.plural, {
      namespace: served.namespaced ? (namespace ?? undefined) : undefined,
      name: name ?? undefined,
    }),
  ];
}

// A watch is kept for each Kind value, so a check must get the same one at every poll.
const resolved = new WeakMap<KubeReader, Map<string, Kind<Checked>>>();

async function readObjects(view: ClusterView, check: Check): Promise<Reading> {
  const { kube } = view.cluster;
  const known = resolved.get(kube) ?? new Map<string, Kind<Checked>>();
  resolved.set(kube, known);
  const key = JSON.stringify([check.apiVersion, check.kind, check.namespace, check.name, check.labelSelector]);
  let kind = known.get(key);
  if (!kind) {
    const served = await view.once(`kinds of ${check.apiVersion}`, () => servedKinds(kube, check.apiVersion));
    const match = served.find((entry) => entry.kind.toLowerCase() === check.kind.toLowerCase());
    if (!match) return { check, otherKinds: served.map((entry) => entry.kind) };
    kind = kindFor(check, match);
    known.set(key, kind);
  }
  return { check, objects: await view.list(kind) };
}

function kindFor({ apiVersion, name, namespace, labelSelector }: Check, served: ServedKind): Kind<Checked> {
  // A check that no node is tainted would otherwise wait for the run that it holds up.
  const isNode = apiVersion === "v1" && served.plural === "nodes";
  return {
    apiVersion,
    plural: served.plural,
    namespace: served.namespaced && namespace ? namespace : undefined,
    labelSelector: labelSelector ? selectorText(labelSelector) : undefined,
    fieldSelector: name ? `metadata.name=${name.replace(/[\\,=]/g, "\\$&")}` : undefined,
    schema: z.looseObject({ metadata: z.unknown() }).transform((json) => ({
      metadata: metadata.parse(json.metadata),
      // A list of a built-in kind leaves these two out of its items.
      variables: variablesOf({ apiVersion, kind: served.kind, ...(isNode ? withoutOurTaint(json) : json) }),
    })),
  };
}

function judgeCheck(reading: Reading, index: number, context: GateContext): Finding[] {
  const { check } = reading;
  const label = `check ${check.description ? `"${check.description}"` : `list[${index}]`}`;
  const setting = `gates.checks.list[${index}]`;
  if ("error" in reading) return [couldNotRead(`the ${check.kind} objects of ${label}`, reading.error, context)];
  if ("otherKinds" in reading) {
    const found = `${label}: the cluster serves no ${check.kind} in ${check.apiVersion}`;
    const fix = `Correct or remove ${setting}.${suggestion(check.kind, reading.otherKinds)}`;
    return [{ verdict: blockOrWait(context), found, fix }];
  }

  const run = compile(check.expr);
  const failing: string[] = [];
  for (const object of reading.objects) {
    const outcome = run(object.variables);
    if ("fault" in outcome) {
      // The library's message may quote a value.
      failing.push(`${nameOf(object)} (${check.kind.toLowerCase() === "secret" ? "an error" : outcome.fault})`);
    } else if (typeof outcome.value !== "boolean") {
      const found = `${label} is neither true nor false for ${check.kind} ${nameOf(object)}`;
      return [{ verdict: "block", found, fix: `Make ${setting}.expr a comparison.` }];
    } else if (!outcome.value) failing.push(nameOf(object));
  }
  if (failing.length > 0) {
    const found = `${label} does not hold for ${check.kind} ${listSome(failing)}: ${check.expr.replace(/\s+/g, " ")}`;
    return [{ verdict: "wait", found }];
  }
  if (reading.objects.length > 0 || !(check.name || check.labelSelector)) return [];
  const wanted = check.name ? `is named ${check.name}` : "matches its labelSelector";
  const found = `${label}: no ${check.kind}${check.namespace ? ` in ${check.namespace}` : ""} ${wanted}`;
  return [{ verdict: "wait", found, fix: `If none is to come, correct ${setting}.` }];
}
