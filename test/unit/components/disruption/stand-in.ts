// A run that is about to take w-1 out, on a cluster of plain data whose watches may lag.
import { EventEmitter } from "node:events";
import { settings } from "../../../../components/config/schema";
import { until } from "../../../../components/framework/waiting";
import { NOW, World } from "../../stand-ins/world";

export const newWorld = () => new World(["cp-1", "w-1", "w-2"]);

/** `watched` is what the watches show. A clearance is given at the first look, or not at all. */
export function aboutToDisrupt(world: World, { watched = world, gates = [], config = {}, excused = [] } = {}) {
  const { cluster } = world.view();
  const cordoned: string[] = [];
  cluster.kube.patch = async (_kind, { name }) => void cordoned.push(name);
  const cache = Object.assign(new EventEmitter(), {
    list: watched.view().cluster.kube.list,
    afresh: () => cluster.kube,
  });
  const policy = settings.parse({ operation: "reboot", ...config });
  const run = {
    cluster,
    cache,
    signal: new AbortController().signal,
    settings: { ...policy, timeouts: { recover: 0, boot: 0, drain: 30_000 } },
    gates: { gates, settings: {} },
    record: { stack: "home", nodes: [] },
    status() {},
    renewLock: async () => {},
    retry: (call) => call(),
    until: (...args) => until(run, ...args),
  };
  const attempt = {
    work: { node: "w-1" },
    record: { node: "w-1", notes: {} },
    gateContext: () => ({ operation: "reboot", phase: "pre", subjects: [], excused, policy, now: NOW }),
  };
  return { run, attempt, cordoned };
}
