// topf (github.com/postfinance/topf) as a contestant.
import { join } from "node:path";
import { parse, stringify } from "yaml";
import type { Lab } from "../lab";
import { writeFiles } from "../lab/files";
import type { TalosNodes } from "../lab/talos";
import { observe } from "./observe";
import { TO_VERSION } from "./scenarios";
import { schematicOf, type Tool } from "./tools";

/** Gives the path of its config. topf signs its own certificates, so it needs the key of the nodes' authority. */
async function configure(lab: Lab): Promise<string> {
  const { exitCode, stdout } = await lab.run("talosctl", ["gen", "secrets", "--output-file", "-"]);
  if (exitCode !== 0) throw new Error(`talosctl gen secrets exited with ${exitCode}.`);
  const secrets = parse(stdout) as { certs: { os: object } };
  secrets.certs.os = (lab.addons.talos as TalosNodes).authority.secrets();
  const config = {
    clusterName: "lab",
    clusterEndpoint: lab.api.url,
    kubernetesVersion: lab.context.scenario.kubernetes,
    talosVersion: TO_VERSION,
    schematicId: schematicOf(lab),
    nodes: lab.hosts.map(({ name, address, role }) => ({
      host: name,
      ip: address,
      role: role === "controlplane" ? "control-plane" : role,
    })),
  };
  const folder = join(lab.context.directory, "topf");
  writeFiles(folder, { "topf.yaml": stringify(config), "secrets.yaml": stringify(secrets) });
  return join(folder, "topf.yaml");
}

/** The referee's violations do not void its run: they are part of its result. */
export const topf = (program: string, name: string): Tool => ({
  name,
  scenario: { talosPort: 50_000 },
  async run(lab) {
    const args = ["--topfconfig", await configure(lab), "--confirm=false", "upgrade"];
    // It reads each of its flags from the environment too.
    for (const key of Object.keys(lab.env)) if (key.startsWith("TOPF")) delete lab.env[key];
    return { ...(await observe(lab, () => lab.spawn(program, args))), marks: [] };
  },
});
