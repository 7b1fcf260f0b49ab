import { z } from "zod";
import { nodes } from "../../cluster/kube/kinds";
import { EMPTY_SCHEMATIC, parseInstallerImage, STOCK_INSTALLER } from "../../cluster/talos/image";
import { listOf } from "../../cluster/util/schemas";
import { listSome } from "../../cluster/util/text";
import { answers, askEach } from "../framework/cluster-view";
import type { Finding, Gate, NodeUnderChange } from "../framework/gate";
import { settingsOf } from "../framework/machine-settings";
import { traitsOf } from "../framework/operations";
import { lackedBy } from "./extensions";
import { type ImageChange, judgeChanges, type Machines, readChanging } from "./image-change";
import { installerAt, isPublicInstaller, plainFactoryImage, whyNoStockImage } from "./installers";

const options = z.object({
  allowLosing: listOf(z.string().trim().toLowerCase()).describe(
    "What the new image may lack: extensions by name, `overlay` or `secureboot`.",
  ),
  allowGaining: listOf(z.enum(["secureboot"])).describe("`secureboot`, to give its installer to a node without it."),
});
type Options = z.infer<typeof options>;

interface Facts {
  machines: Machines;
  /** By node: why the inventory gives it no image. */
  problems: Map<string, string | undefined>;
  /** By node: the installer that its machine config names. */
  declared: Map<string, string | undefined>;
}

export const imageGate: Gate<Facts, Options> = {
  name: "image",
  phases: ["pre"],
  options,
  reads: [nodes],

  async read(view, context) {
    const machines = await readChanging(view, context);
    const problems = new Map(view.cluster.members.map(({ name, listed }) => [name, listed?.problem]));
    if (!machines) return undefined;
    // The releaseChanges gate blocks on a config that cannot be read.
    const asked = context.survey ? answers(machines).map(([node]) => node) : [];
    const declared = await askEach(asked, async (node) => (await settingsOf(view, node, context.now))?.installer);
    return { machines, problems, declared: new Map(answers(declared)) };
  },

  judge(facts, context, options) {
    const isRollback = traitsOf(context).isRollback;
    const imageless = context.subjects.filter(({ target }) => !isRollback && !target?.image);
    return [
      ...imageless.map((subject) => judgeImageless(subject, facts)),
      ...judgeChanges(facts.machines, context, (change) => {
        if (!change.target.image) return [];
        const findings = [
          ...judgeSource(change, facts.declared.get(change.node)),
          ...judgeSecureBoot(change, options),
          ...judgeContents(change, options),
        ];
        // The recorded image is the one that worked, whatever the upgrade added since.
        return isRollback ? findings.map(({ node, found }) => ({ verdict: "warn", node, found })) : findings;
      }),
    ];
  },
};

function judgeImageless({ name: node, target }: NodeUnderChange, { machines, problems, declared }: Facts): Finding {
  const found = `no installer image is known for ${node}`;
  const running = machines.get(node);
  const isDerived = !problems.get(node) && target && running && !(running instanceof Error);
  const problem = isDerived ? installerAt(running, target.version, declared.get(node)).problem : undefined;
  if (!isDerived || !problem) {
    return {
      verdict: "block",
      node,
      found,
      fix: problems.get(node) ?? "Give the node an installer image in paceline:images.",
    };
  }
  const fix =
    problem === whyNoStockImage(target.version)
      ? useFactory({ node, running, target })
      : `Name its repository or its schematic: paceline:images: { ${node}: ... }`;
  return { verdict: "block", node, found: `${found}: ${problem}`, fix };
}

function useFactory({ node, running, target }: ImageChange): string {
  return `Use ${plainFactoryImage(running, target.version)}, with paceline:images: { ${node}: ${EMPTY_SCHEMATIC} }`;
}

function judgeSource(change: ImageChange, declared: string | undefined): Finding[] {
  const { node, target } = change;
  const image = target.image ?? "";
  const { repository, digest } = parseInstallerImage(image);
  const gone = repository === STOCK_INSTALLER && whyNoStockImage(target.version);
  if (gone) return [{ verdict: "block", node, found: gone, fix: useFactory(change) }];
  if (declared === undefined || declared === image) return [];
  const was = parseInstallerImage(declared);
  if (!isPublicInstaller(declared) && isPublicInstaller(image)) {
    const found = `its machine config names an installer from ${was.repository}, and the new one is from ${repository}`;
    return [
      { verdict: "warn", node, found, fix: `To keep your own, set paceline:images: { ${node}: ${was.repository} }` },
    ];
  }
  const found = "its machine config pins the installer to a digest, and the new one is named only by its tag";
  return was.digest && !digest ? [{ verdict: "warn", node, found }] : [];
}

function judgeSecureBoot({ node, running, target }: ImageChange, options: Options): Finding[] {
  const { secureBoot, schematic } = parseInstallerImage(target.image ?? "");
  if (secureBoot === running.secureBoot) return [];
  if (secureBoot) {
    if (options.allowGaining.includes("secureboot")) return [];
    const found = `${node} does not use Secure Boot, but its new image is a Secure Boot installer`;
    return [{ verdict: "block", node, found, fix: `Correct the image, or ${allow("allowGaining", ["secureboot"])}` }];
  }
  if (options.allowLosing.includes("secureboot")) return [];
  const fix = `Use an installer-secureboot image, or ${allow("allowLosing", ["secureboot"])}`;
  // Someone who signs their own images can name them anything.
  const isOwnBuild = !schematic && !isStock(target.image) && !running.schematic;
  const found = `${node} uses Secure Boot, but its new image is not named as a Secure Boot installer`;
  return [{ verdict: isOwnBuild ? "warn" : "block", node, found, fix }];
}

function judgeContents({ node, running, target }: ImageChange, options: Options): Finding[] {
  const schematic = target.schematic ?? parseInstallerImage(target.image ?? "").schematic;
  if (schematic && schematic === running.schematic) return [];

  const isPlain = schematic ? schematic === EMPTY_SCHEMATIC : isStock(target.image) || running.schematic !== undefined;
  const offered = isPlain ? [] : target.extensions;
  // A schematic with no extensions exists for the sake of an overlay or of kernel arguments.
  const hasOnlyOverlay = running.extensions.length === 0 && (running.schematic ?? EMPTY_SCHEMATIC) !== EMPTY_SCHEMATIC;
  const present = isPlain && hasOnlyOverlay ? ["overlay"] : running.extensions;
  const lost = lackedBy([...(offered ?? []), ...options.allowLosing], present);
  if (lost.length === 0) return [];

  if (!offered) {
    const found = `cannot tell whether the new image of ${node} keeps ${listSome(lost)}`;
    return [{ verdict: "warn", node, found, fix: "Check the image, or spell its schematic out in the inventory." }];
  }
  const what = hasOnlyOverlay ? "the overlay or kernel arguments of its schematic" : listSome(lost);
  const fix = `Correct the node's schematic, or ${allow("allowLosing", lost)}`;
  return [{ verdict: "block", node, found: `the new image of ${node} lacks ${what}`, fix }];
}

function isStock(image = ""): boolean {
  return /\/siderolabs\/installer[:@]/.test(image);
}

function allow(option: keyof Options, names: string[]): string {
  return `set paceline:gates: { image: { ${option}: [${names.join(", ")}] } }`;
}
