// Connects with the user's credentials, and makes the report.
import type { KubeConfig } from "@kubernetes/client-node";
import { isFlatcar } from "../../cluster/connect";
import { connectFlatcar } from "../../cluster/flatcar";
import { Kube } from "../../cluster/kube/client";
import { type KubeNode, nodes } from "../../cluster/kube/kinds";
import { loadKubeconfig, serverHost } from "../../cluster/kube/kubeconfig";
import type { Machines } from "../../cluster/machines/cluster";
import type { Machine } from "../../cluster/machines/machine";
import { listMembers, type Member } from "../../cluster/machines/members";
import { connectTalos } from "../../cluster/talos";
import { NodeApi, Router } from "../../cluster/talos/router";
import { readTalosconfig } from "../../cluster/talos/talosconfig";
import { groupBy } from "../../cluster/util/collections";
import { Unreachable } from "../../cluster/util/errors";
import { ownPackage } from "../init/own-package";
import { Halt, isFault, mismatch, type Scene, type Target, unread } from "./check";
import { runsOtherSystem } from "./each-node";
import { inTime, noteOf, withClue } from "./failures";
import { serverVersion } from "./kubernetes";
import { listStrictly, sceneOf } from "./lists";
import { PARTS, rowOf, type Section, survey } from "./survey";
import { rowsOf, table, type Versions, wrap } from "./table";
import { counted, say, Words } from "./words";

const [CONFIRMED, NOT_CONFIRMED, NO_CREDENTIALS] = [0, 1, 2];
/** The first call may wait for the user to sign in. */
const SIGN_IN_MS = 150_000;

export interface Report {
  text: string;
  exitCode: number;
  isTable: boolean;
}

export async function conformance(columns?: number): Promise<Report> {
  const report = (versions: Versions, sections: Section[]): Report => ({
    text: table([ownVersion(), ...versions], sections, columns),
    exitCode: rowsOf(sections).some(isFault) ? NOT_CONFIRMED : CONFIRMED,
    isTable: true,
  });

  let config: KubeConfig;
  try {
    config = loadKubeconfig({});
  } catch (error) {
    return lacking(
      say`There is no usable kubeconfig`,
      error,
      say`Set KUBECONFIG to its path, or put it in ~/.kube/config.`,
    );
  }
  const kube = new Kube(config);
  const open: { close(): void }[] = [kube];
  try {
    let registered: KubeNode[];
    try {
      registered = (await inTime(listStrictly(kube, nodes), SIGN_IN_MS)) ?? [];
      if (registered.length === 0) throw new Halt(mismatch(say`expected a list of nodes`));
    } catch (error) {
      const rest = rowOf(say`Everything else`, [unread(say`it all starts from the list of nodes`)]);
      return report([], [rowOf(say`Kubernetes nodes`, [noteOf(error)]), rest]);
    }
    let system: System;
    try {
      system = isFlatcar(undefined, registered) ? connectFlatcar(kube) : talosSystem();
    } catch (error) {
      const advice = say`Set TALOSCONFIG to the path of one with the role os:admin, or put it in ~/.talos/config.`;
      return lacking(say`There is no usable talosconfig`, error, advice);
    }
    open.push(system);
    const scene = sceneOf(await targetOf(kube, system, registered, serverHost(config)));
    const sections = await survey(scene, PARTS);
    return report(await clusterVersions(scene, registered), sections);
  } finally {
    for (const each of open) each.close();
  }
}

function lacking(problem: Words, error: unknown, advice: Words): Report {
  const text = wrap(say`${withClue(problem, error)}. ${advice}`.toString(), 80).join("\n");
  return { text, exitCode: NO_CREDENTIALS, isTable: false };
}

type System = Omit<Machines, "via"> & { apiAt?(address: string): NodeApi };

function talosSystem(): System {
  const talos = connectTalos();
  const router = new Router(readTalosconfig({}));
  return {
    kind: "talos",
    open: ({ address }) => talos.machine(address),
    discover: () => talos.members(),
    apiAt: (address) => new NodeApi(router, address),
    close() {
      talos.close();
      router.close();
    },
  };
}

async function targetOf(kube: Kube, system: System, registered: KubeNode[], apiHost: string): Promise<Target> {
  function addressed(member?: Member): Member & { address: string } {
    if (!member?.address) throw new Unreachable("no address is known");
    return { ...member, address: member.address };
  }
  const members = await listMembers(registered, { fallback: {}, apiHost }, (member) => system.open(addressed(member)));
  const byName = new Map(members.map((member) => [member.name, member]));
  const opened = new Map<string, Machine>();
  return {
    kube,
    members,
    machines: { kind: system.kind, via: "", discover: () => system.discover() },
    machine(name) {
      const machine = opened.get(name) ?? system.open(addressed(byName.get(name)));
      opened.set(name, machine);
      return machine;
    },
    talosApi: system.apiAt && ((name) => system.apiAt!(addressed(byName.get(name)).address)),
  };
}

function ownVersion(): Versions[number] {
  return [say`Paceline`, say`${Words.version(ownPackage.version)}, on Node.js ${Words.version(process.version)}`];
}

/** As Kubernetes reports them, so that a node which does not answer is counted too. */
async function clusterVersions({ target, view }: Scene, registered: KubeNode[]): Promise<Versions> {
  const tally = (texts: string[]): Words =>
    Words.list(
      [
        ...groupBy(
          texts.map((text) => Words.version(text)),
          String,
        ).values(),
      ].map((same) => say`${same[0]!} on ${counted(same.length, say`node`)}`),
    );
  const { kind } = target.machines;
  const reports = registered.filter((node) => !runsOtherSystem(node, kind)).map(({ status }) => status.nodeInfo);
  const server = await serverVersion(view).then(
    (text) => Words.version(text),
    () => say`unread`,
  );
  const systems = reports.map(({ osImage }) => /\d+\.\d+\.\d+[^ )]*/.exec(osImage)?.[0] ?? "");
  return [
    [
      say`Kubernetes`,
      say`${server}; kubelets ${tally(registered.map(({ status }) => status.nodeInfo.kubeletVersion))}`,
    ],
    [kind === "talos" ? say`Talos` : say`Flatcar`, tally(systems)],
  ];
}
