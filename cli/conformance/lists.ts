// Reads a kind with every schema that Paceline has for it.
import { z } from "zod";
import "../../cluster/addons/rook-storage";
import "../../cluster/flatcar";
import type { KubeReader } from "../../cluster/kube/client";
import { servedKinds } from "../../cluster/kube/discovery";
import { declaredKinds, type Kind, type KubeObject } from "../../cluster/kube/kinds";
import { hasStatus } from "../../cluster/util/errors";
import "../../gates";
import { ClusterView } from "../../gates/framework/cluster-view";
import "../../gates/kubernetes/components";
import { absent, type Check, Halt, mismatch, type Notes, notMade, ok, present, type Scene, type Target } from "./check";
import { noteOf } from "./failures";
import { fieldNames, fieldsOf, publishes, type Shape } from "./fields";
import { counted, say, Words } from "./words";

const groupList = z.object({
  groups: z.array(z.object({ name: z.string(), versions: z.array(z.object({ groupVersion: z.string() })) })),
});
const openApi = z.object({ components: z.object({ schemas: z.record(z.string(), z.custom<Shape>()) }) });

/** Where one of these is missing, so is its feature, and the default is right. */
const MAY_BE_MISSING: Record<string, string[]> = {
  // These share a schema with another kind.
  "ceph.rook.io/v1/cephfilesystems": ["spec.dataPool"],
  "ceph.rook.io/v1/cephobjectstores": ["spec.dataPools"],
  // The rest came with recent releases.
  "longhorn.io/v1beta2/volumes": ["spec.dataLayout"],
  "longhorn.io/v1beta2/instancemanagers": ["spec.dataEngine"],
  "velero.io/v1/backups": ["status.hookStatus"],
  "tuppr.home-operations.com/v1alpha1/talosupgrades": ["status.startedAt"],
  "tuppr.home-operations.com/v1alpha1/kubernetesupgrades": ["status.startedAt"],
};

export const keyOf = ({ apiVersion, plural }: Kind): string => `${apiVersion}/${plural}`;
const alike = (kind: Kind): Kind[] => declaredKinds.filter((other) => keyOf(other) === keyOf(kind));

export function sceneOf(target: Target): Scene {
  return { target, view: new ClusterView(target, { list: (kind) => listStrictly(target.kube, kind) }) };
}

/** The client's own error quotes a map's keys, which may be the names of nodes or volumes. */
export function listStrictly<Item extends KubeObject>(kube: KubeReader, kind: Kind<Item>): Promise<Item[] | undefined> {
  const others = alike(kind).filter(({ schema }) => schema !== kind.schema);
  const schema = z.unknown().transform((object) => {
    for (const other of others) parseAs(other, object);
    return parseAs(kind, object);
  });
  return kube.list({ ...kind, schema });
}

function parseAs<Item extends KubeObject>(kind: Kind<Item>, object: unknown): Item {
  const result = kind.schema.safeParse(object);
  if (result.success) return result.data;
  const field = Words.field(result.error.issues[0]?.path ?? [], fieldNames(kind));
  throw new Halt(mismatch(say`${Words.plural(kind)}: ${field} is missing or of another type`));
}

/** In any version. A gate takes a kind that has moved to another version for an add-on that is not installed. */
export async function isServed({ view }: Scene, { apiVersion, plural }: Kind): Promise<boolean> {
  const { groups } = await view.once("API groups", () => view.cluster.kube.read("/apis", groupList));
  const versions = groups.find(({ name }) => apiVersion.startsWith(`${name}/`))?.versions ?? [];
  const served = await Promise.all(versions.map(({ groupVersion }) => kindsOf(view, groupVersion)));
  return served.flat().some((kind) => kind.plural === plural);
}

function kindsOf(view: ClusterView, apiVersion: string): ReturnType<typeof servedKinds> {
  return view.once(`kinds of ${apiVersion}`, () => servedKinds(view.cluster.kube, apiVersion));
}

type Judge<Item> = (items: Item[], view: ClusterView) => Notes | Promise<Notes>;

/** Lists a kind, compares its fields with the published ones, and judges the objects. */
export function listed<Item extends KubeObject>(
  title: Words,
  kind: Kind<Item>,
  judge: Judge<Item> = () => [],
  { isOptional = false } = {},
): Check {
  return {
    title,
    covers: [keyOf(kind)],
    async run(scene) {
      const items = await scene.view.listIfServed(kind);
      if (items) {
        const notes = await Promise.all([compareFields(scene.view, kind), judge(items, scene.view)]);
        return [{ ...ok(say`${items.length} found`), found: items.length }, ...notes.flat()];
      }
      if (await isServed(scene, kind)) return [mismatch(say`${Words.plural(kind)} are served only in another version`)];
      return [isOptional ? absent() : mismatch(say`${Words.plural(kind)} are not served`)];
    },
  };
}

/** Several lists in one row. */
export function together(title: Words, ...checks: Check[]): Check {
  return {
    title,
    covers: checks.flatMap(({ covers = [] }) => covers),
    async run(scene) {
      const ask = (check: Check): Promise<Notes> =>
        check.run(scene).catch((error) => {
          const note = noteOf(error);
          return [error instanceof Halt ? note : { ...note, words: say`${check.title}: ${note.words ?? say``}` }];
        });
      const notes = present((await Promise.all(checks.map(ask))).flat());
      const counts = notes.flatMap(({ found }) => found ?? []);
      const total = say`${counts.reduce((sum, count) => sum + count, 0)} found, of ${counted(counts.length, say`kind`)}`;
      return [counts.length > 0 && ok(total), ...notes.filter(({ found }) => found === undefined)];
    },
  };
}

export async function compareFields(view: ClusterView, kind: Kind): Promise<Notes> {
  const { apiVersion, plural } = kind;
  const [named, served] = await Promise.all([publishedShapes(view, apiVersion), kindsOf(view, apiVersion)]);
  const name = served.find((each) => each.plural === plural)?.kind;
  const root = Object.values(named).find((shape) =>
    shape["x-kubernetes-group-version-kind"]?.some(
      ({ group, version, kind }) => kind === name && [group, version].filter(Boolean).join("/") === apiVersion,
    ),
  );
  if (!root) return [notMade(say`no published fields to compare`)];
  return alike(kind).flatMap((each) =>
    fieldsOf(each)
      .filter(
        (path) => publishes(root, path, named) === false && !MAY_BE_MISSING[keyOf(kind)]?.includes(path.join(".")),
      )
      .map((path) => mismatch(say`${Words.plural(kind)} have no field ${Words.field(path, fieldNames(each))}`)),
  );
}

function publishedShapes(view: ClusterView, apiVersion: string): Promise<Record<string, Shape>> {
  const path = `/openapi/v3/${apiVersion.includes("/") ? "apis" : "api"}/${apiVersion}`;
  return view.once(path, () =>
    view.cluster.kube.read(path, openApi).then(
      ({ components }) => components.schemas,
      (error: unknown) => {
        if (hasStatus(error, 404)) return {};
        throw error;
      },
    ),
  );
}
