// Whether DRBD's replicas are in step, and would stay usable without a node.
import type { LinstorResource } from "../../cluster/addons/linstor";
import { groupBy } from "../../cluster/util/collections";
import { listSome } from "../../cluster/util/text";
import { outageConfig } from "../framework/config";
import { blockOrWait, type Finding, type GateContext } from "../framework/gate";
import { traitsOf } from "../framework/operations";
import { allowedOut, recoveredBefore, subjectNames, takesDown } from "../framework/targets";

const SYNCING = /^(Sync|Inconsistent|Negotiating|Attaching|Consistent)/;

export interface Replicas {
  resources: LinstorResource[];
  /** Each resource's PVC, as `namespace/name`. */
  claims: Map<string, string>;
}

interface Volume {
  title: string;
  /** As `outages.volumes` would name it. */
  name: string;
  isDeclared: boolean;
  members: LinstorResource[];
}

const hasDisk = ({ flags }: LinstorResource): boolean => !flags.some((flag) => /DISKLESS|TIE_BREAKER/.test(flag));

/** The state of its first volume that is not as it should be. A satellite that is offline reports none. */
function flawOf(member: LinstorResource): string | undefined {
  const states = member.volumes.map(({ state }) => state.disk_state ?? "Unknown");
  return (states.length > 0 ? states : ["Unknown"]).find(
    (state) => state !== (hasDisk(member) ? "UpToDate" : "Diskless"),
  );
}

export function judgeReplicas({ resources, claims }: Replicas, context: GateContext): Finding[] {
  const replicated = resources.filter(
    ({ flags, layer_object: { type = "DRBD" } }) =>
      type === "DRBD" && !flags.some((flag) => /DELETE|INACTIVE/.test(flag)),
  );
  const [out, subjects] = [allowedOut(context), subjectNames(context)];
  return [...groupBy(replicated, ({ name }) => name)].flatMap(([resource, members]) => {
    const name = claims.get(resource) ?? resource;
    const isDeclared = [name, resource].some((each) => context.policy.outages.volumes.includes(each));
    const volume = { title: `LINSTOR volume ${name}`, name, isDeclared, members };
    const going = takesDown(context) ? members.filter(({ node_name }) => subjects.has(node_name)) : [];
    return [...going.flatMap((member) => judgeLoss(volume, member, context)), ...judgeHealth(volume, out, context)];
  });
}

function judgeHealth({ title, members, isDeclared }: Volume, out: Set<string>, context: GateContext): Finding[] {
  return members
    .filter(({ node_name }) => !out.has(node_name))
    .flatMap((member): Finding[] => {
      const { node_name: node, layer_object: layer } = member;
      const flaw = flawOf(member);
      if (flaw && SYNCING.test(flaw)) {
        const done = Number(/\(([\d.]+)%\)/.exec(flaw)?.[1] ?? 0);
        return [
          {
            verdict: "wait",
            node,
            found: `${title} is ${flaw} on ${node}`,
            progress: { of: `${title} ${node}`, done },
          },
        ];
      }
      // Two replicas that have split each call themselves up to date.
      const cutOff = Object.entries(layer.drbd?.connections ?? {}).flatMap(([peer, { connected }]) =>
        connected || out.has(peer) ? [] : peer,
      );
      if (!flaw && cutOff.length === 0) return [];
      const found = `${title} is ${flaw ?? `not connected to ${listSome(cutOff)}`} on ${node}`;
      const verdict = isDeclared ? "warn" : blockOrWait(context);
      return [{ verdict, node, found, fix: "Look at `linstor resource list --faulty`." }];
    });
}

function judgeLoss(volume: Volume, going: LinstorResource, context: GateContext): Finding[] {
  const { title, name, members, isDeclared } = volume;
  const node = going.node_name;
  const recovered = recoveredBefore(context, node);
  const others = members.filter((member) => member !== going && !context.policy.parked.includes(member.node_name));
  const copies = others.filter(hasDisk);
  const accept = `accept the outage with ${outageConfig("volumes", [name])}`;

  if (hasDisk(going) && !copies.some((copy) => !flawOf(copy) || recovered.has(copy.node_name))) {
    const found = `${title} has no up-to-date replica but on ${node}`;
    if (traitsOf(context).destroysData && copies.length === 0)
      return [{ verdict: "block", node, found, fix: "Add a replica, or delete the volume." }];
    const isSyncing = copies.some((copy) => SYNCING.test(flawOf(copy) ?? ""));
    const verdict = isSyncing ? "wait" : copies.length > 0 ? blockOrWait(context) : "block";
    if (isDeclared && !traitsOf(context).destroysData)
      return [{ verdict: "warn", node, found: `${found}, as declared` }];
    return [{ verdict, node, found, fix: `Add a replica, or ${accept}` }];
  }
  // LINSTOR turns DRBD's quorum on from three members, a tie-breaker included.
  if (members.length < 3 || others.length * 2 > members.length) return [];
  const found = `${title} would lose its quorum without ${node}, since another of its nodes is parked`;
  if (isDeclared) return [{ verdict: "warn", node, found: `${found}, as declared` }];
  return [{ verdict: "block", node, found, fix: `Move that replica, or ${accept}` }];
}
