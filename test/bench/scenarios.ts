// The clusters that the benchmark runs on. docs/development/benchmark.md describes them.
import { type Lab, withLab } from "../lab";
import { budget, deployment, nodes } from "../lab/manifests";

export const [FROM_VERSION, TO_VERSION] = ["v1.13.7", "v1.13.9"];
const CONTROL_PLANE = 3;
const REPLICAS = 3;

/** A lagging status is the doing of neither tool, and would be counted as idle. */
export const USUAL_TIMING = { statusLag: 0 };
export const QUICK_TIMING = {
  statusLag: 0,
  boot: 50,
  install: 10,
  pull: 10,
  podStart: 10,
  podStop: 10,
  attach: 10,
  rebuild: 50,
};

/** For the measures that roll a cluster. */
export const LIGHT_LOAD = { volumesPerNode: 1, statelessPodsPerNode: 3, podsPerDeployment: 3 };

export interface Size {
  nodes: number;
  volumesPerNode: number;
  statelessPodsPerNode: number;
  podsPerDeployment: number;
}

/** Never below the three nodes that etcd and a volume's replicas need. */
export const scaled = (count: number, scale: number): number => Math.max(CONTROL_PLANE, Math.round(count * scale));

const times = <Item>(count: number, make: (index: number) => Item) => Array.from({ length: count }, (_, i) => make(i));

export function cluster(size: Size, timing: object) {
  const names = times(size.nodes, (i) => (i < CONTROL_PLANE ? `cp-${i + 1}` : `w-${i - CONTROL_PLANE + 1}`));
  const volumes = times(size.nodes * size.volumesPerNode, (i) => {
    const replicas = times(REPLICAS, (offset) => names[(i + offset) % names.length]);
    return { name: `data-${i}`, replicas, attachedTo: replicas[0] };
  });
  const apps = times(Math.ceil((size.nodes * size.statelessPodsPerNode) / size.podsPerDeployment), (i) => `web-${i}`);
  return {
    nodes: nodes(FROM_VERSION, ...names),
    longhorn: { volumes },
    manifests: apps.flatMap((app) => [deployment(app, size.podsPerDeployment), budget(app, { maxUnavailable: 1 })]),
    timing,
    config: { version: TO_VERSION, timeouts: { settle: "0s" } },
  };
}

/** Says on standard error where the benchmark's own time goes. */
export async function inLab<Result>(
  what: string,
  scenario: object,
  use: (lab: Lab) => Promise<Result>,
): Promise<Result> {
  const started = Date.now();
  const say = (text: string) => console.error(`${what}: ${text} after ${Math.round((Date.now() - started) / 1000)} s`);
  const result = await withLab(scenario, (lab) => {
    say("the lab is up");
    // Users have neither.
    delete lab.env.NODE_OPTIONS;
    delete lab.env.NODE_COMPILE_CACHE;
    return use(lab);
  });
  say("done");
  return result;
}
