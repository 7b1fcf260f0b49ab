// A file that is given under the wrong key is told the right one.
import { z } from "zod";
import { InputError } from "../../util/errors";

const present = z.unknown().refine((value) => value !== undefined);
const hasNodesWith = (key: string): z.ZodType =>
  z.object({ nodes: z.array(z.unknown()).refine((nodes) => nodes.some((node) => Object.hasOwn(node ?? {}, key))) });

const KINDS = [
  { key: "talconfig", title: "a talhelper talconfig", shape: hasNodesWith("hostname") },
  { key: "topf", title: "a topf file", shape: hasNodesWith("host") },
  {
    key: "ansible",
    title: "an Ansible inventory",
    shape: z
      .record(z.string(), z.unknown())
      .refine((groups) =>
        Object.values(groups).some(
          (group) => z.union([z.object({ hosts: present }), z.object({ children: present })]).safeParse(group).success,
        ),
      )
      .refine((groups) => !("talosVersion" in groups || "kubernetesVersion" in groups)),
  },
  {
    key: "schematic",
    title: "a schematic",
    shape: z.strictObject({ customization: present, overlay: z.unknown().optional() }),
  },
] as const;

export function refuseOtherKind(content: unknown, file: string, expected: (typeof KINDS)[number]["key"]): void {
  const matching = KINDS.filter(({ shape }) => shape.safeParse(content).success);
  const [other] = matching;
  if (!other || matching.some(({ key }) => key === expected)) return;
  const place =
    other.key === "schematic" ? "paceline:schematic, with no inventory" : `inventory.${other.key} (--${other.key})`;
  throw new InputError(`${file}: this is ${other.title}. Give it as ${place}.`);
}
