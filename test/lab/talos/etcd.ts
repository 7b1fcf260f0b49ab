// Talos's etcd calls, answered by the node's real etcd member through its JSON gateway.
import { createInterface } from "node:readline";
import { Readable } from "node:stream";
import { status } from "@grpc/grpc-js";
import type { TalosNode } from "./node";
import { type Methods, StatusError } from "./wire";

const ETCD_TIMEOUT = 5_000;
/** Talos asks etcd to refuse these while it has no leader. */
const NEEDS_LEADER = /^cluster\/member\//;

interface Member {
  ID: string;
  name?: string;
  peerURLs?: string[];
  clientURLs?: string[];
  isLearner?: boolean;
}
type Status = { header: { member_id: string }; version: string; leader?: string };
type Alarm = { memberID: string; alarm: string };

async function post({ host }: TalosNode, path: string, body: object, timeout: number): Promise<Response> {
  if (host.role !== "controlplane")
    throw new StatusError(status.UNIMPLEMENTED, "etcd is only available on control plane nodes");
  const headers = { "Grpc-Metadata-hasleader": String(NEEDS_LEADER.test(path)) };
  const options = { method: "POST", headers, body: JSON.stringify(body), signal: AbortSignal.timeout(timeout) };
  const response = await fetch(`${host.etcdUrl}/v3/${path}`, options).catch(() => {
    // Talos waits for etcd until the caller's deadline. The lab skips the wait.
    throw new StatusError(status.DEADLINE_EXCEEDED, "context deadline exceeded");
  });
  if (!response.ok) throw new Error(((await response.json()) as { message: string }).message);
  return response;
}

async function ask<Reply>(node: TalosNode, path: string, body = {}, timeout = ETCD_TIMEOUT): Promise<Reply> {
  return (await (await post(node, path, body, timeout)).json()) as Reply;
}

const members = async (node: TalosNode) => (await ask<{ members: Member[] }>(node, "cluster/member/list")).members;
const memberStatus = (node: TalosNode) => ask<Status>(node, "maintenance/status");
const alarms = async (node: TalosNode, request: object) =>
  (await ask<{ alarms?: Alarm[] }>(node, "maintenance/alarm", request)).alarms ?? [];
const alarmList = (found: Alarm[]) => ({
  memberAlarms: found.map(({ memberID, alarm }) => ({ memberId: memberID, alarm })),
});

/** Whether the member answers a read that needs quorum. */
export function isEtcdHealthy(node: TalosNode): Promise<boolean> {
  return ask(node, "kv/range", { key: btoa("health") }, 2_000).then(
    () => true,
    () => false,
  );
}

export async function validateEtcdForUpgrade(node: TalosNode, nodes: TalosNode[]): Promise<void> {
  const refuse = (cause: string) => new Error(`error validating etcd for upgrade: ${cause}`);
  const all = await members(node).catch((error: Error) => Promise.reject(refuse(error.message)));
  if (all.length === 2) throw refuse("etcd member count(2) is insufficient to maintain quorum if upgrade commences");
  for (const { ID, name } of all) {
    const member = `etcd member ${BigInt(ID).toString(16).padStart(16, "0")}`;
    if (!name) throw refuse(`${member} is not started, all members must be running to perform an upgrade`);
    const peer = nodes.find(({ host }) => host.name === name);
    if (!peer || !(await isEtcdHealthy(peer))) {
      throw refuse(
        `${member} is not healthy; all members must be healthy to perform an upgrade: context deadline exceeded`,
      );
    }
  }
}

export const etcdMethods: Methods = {
  "MachineService.EtcdStatus": {
    role: "os:reader",
    async handle({ node, etcdVersion }) {
      const { header, version, ...numbers } = await memberStatus(node);
      const versions = { protocolVersion: version, storageVersion: etcdVersion.reportedBy(node) };
      return { memberStatus: { ...numbers, ...versions, memberId: header.member_id } };
    },
  },

  "MachineService.EtcdMemberList": {
    role: "os:reader",
    handle: async ({ node }) => ({
      members: (await members(node)).map(({ ID, name, peerURLs, clientURLs, isLearner }) => ({
        id: ID,
        hostname: name,
        peerUrls: peerURLs,
        clientUrls: clientURLs,
        isLearner,
      })),
    }),
  },

  "MachineService.EtcdAlarmList": {
    role: "os:reader",
    handle: async ({ node }) => alarmList(await alarms(node, { action: "GET" })),
  },

  "MachineService.EtcdAlarmDisarm": {
    role: "os:operator",
    changes: true,
    async handle({ node }) {
      const raised = await alarms(node, { action: "GET" });
      for (const alarm of raised) await alarms(node, { action: "DEACTIVATE", ...alarm });
      return alarmList(raised);
    },
  },

  "MachineService.EtcdDefragment": {
    role: "os:operator",
    changes: true,
    handle: async ({ node }) => void (await ask(node, "maintenance/defragment", {}, 60_000)),
  },

  "MachineService.EtcdForfeitLeadership": {
    role: "os:admin",
    changes: true,
    async handle({ node }) {
      const [all, { header, leader }] = await Promise.all([members(node), memberStatus(node)]).catch((error: Error) => {
        if (error instanceof StatusError) throw error;
        throw new Error(`failed to forfeit leadership: failed to list etcd members: ${error.message}`);
      });
      // Talos takes the first other member, without asking whether it is well.
      const heir = all.find(({ ID }) => ID !== header.member_id);
      if (!heir) throw new Error("failed to forfeit leadership: cannot forfeit leadership, only one member");
      if (leader !== header.member_id) return {};
      await ask(node, "maintenance/transfer-leadership", { targetID: heir.ID });
      return { member: heir.name };
    },
  },

  "MachineService.EtcdRemoveMemberByID": {
    role: "os:admin",
    changes: true,
    async handle({ node }, { memberId }: { memberId: string }) {
      await ask(node, "cluster/member/remove", { ID: memberId }).catch((error: Error) => {
        if (error instanceof StatusError) throw error;
        const cause = `failed to remove member ${memberId}: ${error.message}`;
        if (cause.endsWith("member not found")) throw new StatusError(status.NOT_FOUND, cause);
        throw new Error(`failed to remove member: ${cause}`);
      });
    },
  },

  "MachineService.EtcdSnapshot": {
    role: "os:operator",
    async handle({ node, send }) {
      const { body } = await post(node, "maintenance/snapshot", {}, 60_000);
      for await (const line of createInterface(Readable.fromWeb(body!))) {
        const { result } = JSON.parse(line) as { result?: { blob: string } };
        if (!result) throw new Error(`failed reading etcd snapshot: ${line}`);
        send({ bytes: Buffer.from(result.blob, "base64") });
      }
    },
  },
};
