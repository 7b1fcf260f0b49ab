import { type MachineSettings, machineSettings } from "../../cluster/machine-settings";
import type { Look } from "../look";
import { recently } from "./recently";

const REUSE_MS = 60_000;

/** Undefined for a node that has no Talos machine config. */
export function settingsOf(look: Look, node: string, now: Date): Promise<MachineSettings | undefined> {
  const topic = `settings of ${node}`;
  return look.once(topic, () =>
    recently(look.cluster.kube, { topic, now, reuseMs: REUSE_MS }, async () => {
      const config = look.cluster.machines.kind === "talos" ? await look.cluster.machine(node).config() : undefined;
      return config === undefined ? undefined : machineSettings(config);
    }),
  );
}
