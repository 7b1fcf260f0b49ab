// Each seed draws a cluster and a node. The preview says what a drain would do, and then the drain is done.
import { withLab } from "../../lab";
import { Dice } from "../dice";
import { saveEvidence } from "../evidence";
import { drawCluster, releaseFinalizers } from "../random/cluster";
import type { Outcome } from "../soak";
import { mistakes, readForecast, tally } from "./compare";
import { addHazards } from "./hazards";
import { drainAndReturn } from "./outcome";

/** `totals` counts workloads over all the seeds. `without` turns gates off, which must then fail. */
export async function* forecastSoak(
  seeds: number[],
  totals: Record<string, number>,
  without: string[] = [],
): AsyncGenerator<Outcome> {
  for (const seed of seeds) {
    const cluster = drawCluster(new Dice(seed));
    const dice = new Dice(`forecast ${seed}`);
    yield await withLab(cluster.scenario, async (lab) => {
      releaseFinalizers(lab);
      const hosts = lab.hosts.filter(({ joined, spec }) => joined && spec.taints.length === 0).map(({ name }) => name);
      const traits = await addHazards(lab, dice, hosts);
      const node = dice.pick(hosts);
      const gates = Object.fromEntries(without.map((name) => [name, { off: "the soak" }]));
      lab.setConfig({
        operation: "reboot",
        request: "forecast",
        nodes: [node],
        outages: { controlPlane: true },
        gates,
      });
      const { output } = await lab.run("pulumi", ["preview"]);
      const [forecast, outcome] = [readForecast(output), await drainAndReturn(lab, node)];

      const wrong = [
        ...(lab.report().changes > 0 ? ["the preview changed something"] : []),
        ...mistakes(forecast, outcome),
      ];
      for (const [what, count] of Object.entries(tally(forecast, outcome))) totals[what] = (totals[what] ?? 0) + count;
      return {
        seed,
        summary: `${cluster.summary}, ${traits.join(", ")}; drain ${node}`,
        failure:
          wrong.length > 0
            ? `${wrong.join("\n")}\nSee ${saveEvidence(`forecast-${seed}`, lab.history(), [output])}`
            : undefined,
      };
    }).catch((error) => ({ seed, summary: cluster.summary, failure: String(error.stack) }));
  }
}
