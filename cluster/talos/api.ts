import protobuf from "protobufjs";
import { z } from "zod";

// Only the fields that Paceline uses, with Talos's numbers. Enums are plain integers on the wire.
const { root } = protobuf.parse(`
  syntax = "proto3";
  message Empty {}
  message Metadata { string error = 2; }
  message Data { Metadata metadata = 1; bytes bytes = 2; }
  message Path { string path = 1; }

  message VersionReply {
    message Build { string tag = 1; }
    message Platform { string name = 1; }
    message Entry { Build version = 2; Platform platform = 3; }
    repeated Entry messages = 1;
  }
  message ServicesReply {
    message Health { bool unknown = 1; bool healthy = 2; }
    message Service { string id = 1; string state = 2; Health health = 4; }
    message Entry { repeated Service services = 2; }
    repeated Entry messages = 1;
  }
  message HistoriesReply {
    message Time { int64 seconds = 1; int32 nanos = 2; }
    message Change { string msg = 1; string state = 2; Time ts = 3; }
    message Changes { repeated Change events = 1; }
    message Service { string id = 1; string state = 2; Changes events = 3; ServicesReply.Health health = 4; }
    message Entry { repeated Service services = 2; }
    repeated Entry messages = 1;
  }
  message LogsRequest { string namespace = 1; string id = 2; int32 tail_lines = 5; }
  message ListRequest { string root = 1; bool recurse = 2; }
  message FileInfo { int64 size = 3; uint32 mode = 4; string error = 7; string link = 8; string relative_name = 9; }

  message ResourceRequest { string namespace = 1; string type = 2; string id = 3; }
  message ResourcesRequest { string namespace = 1; string type = 2; }
  message ResourceReply {
    message Spec { string yaml_spec = 2; }
    message Resource { Spec spec = 2; }
    Resource resource = 1;
  }
  message NamedResourceReply {
    message Header { string id = 3; }
    message Resource { Header metadata = 1; ResourceReply.Spec spec = 2; }
    Resource resource = 1;
  }
  message ConfigReply {
    message Config { string text = 1; }
    message Spec { Config proto_spec = 1; }
    message Resource { Spec spec = 2; }
    Resource resource = 1;
  }

  message MembersRequest { bool query_local = 1; }
  message MembersReply {
    message Member { uint64 id = 2; string hostname = 3; bool is_learner = 6; }
    message Entry { repeated Member members = 3; }
    repeated Entry messages = 1;
  }
  message StatusReply {
    message Status {
      int64 db_size = 2; int64 db_size_in_use = 3; uint64 leader = 4; uint64 raft_index = 5;
      uint64 raft_applied_index = 7; repeated string errors = 8; bool is_learner = 9; uint64 member_id = 10;
      string storage_version = 11;
    }
    message Entry { Status member_status = 2; }
    repeated Entry messages = 1;
  }
  message AlarmsReply {
    message Alarm { uint64 member_id = 1; int32 alarm = 2; }
    message Entry { repeated Alarm member_alarms = 2; }
    repeated Entry messages = 1;
  }
  message RemoveMemberRequest { uint64 member_id = 1; }

  message ApplyRequest {
    message Duration { int64 seconds = 1; }
    bytes data = 1; int32 mode = 4; bool dry_run = 5; Duration try_mode_timeout = 6;
  }

  message RebootRequest { int32 mode = 1; }
  message ShutdownRequest { bool force = 1; }
  message LegacyPullRequest { int32 namespace = 1; string reference = 2; }
  message LegacyUpgradeRequest { string image = 1; bool force = 4; int32 reboot_mode = 5; }
  message DmesgRequest { bool follow = 1; bool tail = 2; }
  message Event {
    message Any { string type_url = 1; bytes value = 2; }
    Any data = 2;
  }
  message PhaseEvent { string phase = 1; int32 action = 2; }
  message SequenceEvent {
    message Error { int32 code = 1; string message = 2; }
    string sequence = 1; Error error = 3;
  }

  message Containerd { int32 driver = 1; int32 namespace = 2; }
  message PullRequest { Containerd containerd = 1; string image_ref = 3; }
  message PullReply { string name = 1; }
  message UpgradeRequest {
    message Source { string image_name = 1; }
    Containerd containerd = 1; Source source = 2;
  }
  message UpgradeReply {
    message Progress { oneof response { string message = 1; int32 exit_code = 2; } }
    Progress progress = 1;
  }
`);

/** One remote procedure. A unary call is, on the wire, a stream of one reply. */
export interface Rpc<Reply> {
  path: string;
  encode: (request: object) => Buffer;
  decode: (bytes: Buffer) => Reply;
}

function decoder<Reply>(name: string, schema: z.ZodType<Reply>): (bytes: Buffer) => Reply {
  const type = root.lookupType(name);
  // etcd's IDs use all 64 bits, which a number cannot hold.
  return (bytes) =>
    schema.parse(type.toObject(type.decode(bytes), { longs: String, defaults: true }), { jitless: true });
}

function rpc<Reply>(path: string, request: string, reply: string, schema: z.ZodType<Reply>): Rpc<Reply> {
  const type = root.lookupType(request);
  return {
    path,
    encode: (value) => Buffer.from(type.encode(type.fromObject(value)).finish()),
    decode: decoder(reply, schema),
  };
}

const machine = <Reply>(method: string, request: string, reply: string, schema: z.ZodType<Reply>): Rpc<Reply> =>
  rpc(`/machine.MachineService/${method}`, request, reply, schema);

const command = (method: string, request = "Empty"): Rpc<unknown> => machine(method, request, "Empty", z.unknown());

/** Unary replies hold one entry for each node that was asked, and Paceline asks one. */
const ofOneNode = <Entry>(entry: z.ZodType<Entry>): z.ZodType<Entry> =>
  z.object({ messages: z.tuple([entry]) }).transform(({ messages }) => messages[0]);

const bytes = z.instanceof(Buffer);
const count = z.coerce.number();
const memberId = z.string().transform((decimal) => BigInt(decimal).toString(16).padStart(16, "0"));
const data = z.object({ metadata: z.object({ error: z.string() }).nullable(), bytes });
const resource = z.object({ resource: z.object({ spec: z.object({ yamlSpec: z.string() }) }) });
const namedResource = z.object({
  resource: resource.shape.resource.extend({ metadata: z.object({ id: z.string() }) }),
});
const config = z
  .object({ resource: z.object({ spec: z.object({ protoSpec: z.object({ text: z.string().min(1) }) }) }) })
  .transform(({ resource }) => resource.spec.protoSpec.text);
const service = z.object({
  id: z.string(),
  state: z.string(),
  health: z.object({ unknown: z.boolean(), healthy: z.boolean() }).nullable(),
});
const change = z.object({
  msg: z.string(),
  state: z.string(),
  ts: z.object({ seconds: count, nanos: z.number() }).nullable(),
});
const histories = z.object({
  services: z.array(service.extend({ events: z.object({ events: z.array(change) }).nullable() })),
});
const fileInfo = z.object({
  size: count,
  mode: z.number(),
  error: z.string(),
  link: z.string(),
  relativeName: z.string(),
});
const version = z.object({
  version: z.object({ tag: z.string() }),
  platform: z.object({ name: z.string() }).nullable(),
});
const member = z.object({ id: memberId, hostname: z.string(), isLearner: z.boolean() });
const memberStatus = z.object({
  memberId,
  leader: memberId,
  dbSize: count,
  dbSizeInUse: count,
  raftIndex: count,
  raftAppliedIndex: count,
  isLearner: z.boolean(),
  errors: z.array(z.string()),
  storageVersion: z.string(),
});
const alarms = z.object({ memberAlarms: z.array(z.object({ memberId, alarm: z.number() })) });
const event = z.object({ data: z.object({ typeUrl: z.string(), value: bytes }).nullable() });
const progress = z.object({
  progress: z.object({ message: z.string().optional(), exitCode: z.number().optional() }).nullable(),
});

export type Data = z.infer<typeof data>;
export type ResourceReply = z.infer<typeof resource>;

export const api = {
  version: machine("Version", "Empty", "VersionReply", ofOneNode(version)),
  services: machine("ServiceList", "Empty", "ServicesReply", ofOneNode(z.object({ services: z.array(service) }))),
  serviceHistories: machine("ServiceList", "Empty", "HistoriesReply", ofOneNode(histories)),
  logs: machine("Logs", "LogsRequest", "Data", data),
  read: machine("Read", "Path", "Data", data),
  copy: machine("Copy", "Path", "Data", data),
  list: machine("List", "ListRequest", "FileInfo", fileInfo),
  getResource: rpc("/cosi.resource.State/Get", "ResourceRequest", "ResourceReply", resource),
  // The YAML form of this resource differs between releases, and for some texts is not valid.
  getConfig: rpc("/cosi.resource.State/Get", "ResourceRequest", "ConfigReply", config),
  listResources: rpc("/cosi.resource.State/List", "ResourcesRequest", "ResourceReply", resource),
  listNamedResources: rpc("/cosi.resource.State/List", "ResourcesRequest", "NamedResourceReply", namedResource),

  etcdMembers: machine(
    "EtcdMemberList",
    "MembersRequest",
    "MembersReply",
    ofOneNode(z.object({ members: z.array(member) })),
  ),
  etcdStatus: machine("EtcdStatus", "Empty", "StatusReply", ofOneNode(z.object({ memberStatus }))),
  etcdAlarms: machine("EtcdAlarmList", "Empty", "AlarmsReply", ofOneNode(alarms)),
  etcdSnapshot: machine("EtcdSnapshot", "Empty", "Data", data),
  etcdForfeitLeadership: command("EtcdForfeitLeadership"),
  etcdDefragment: command("EtcdDefragment"),
  etcdDisarmAlarms: command("EtcdAlarmDisarm"),
  etcdRemoveMember: command("EtcdRemoveMemberByID", "RemoveMemberRequest"),

  // The reply is not decoded, since it holds a diff of the config.
  applyConfig: command("ApplyConfiguration", "ApplyRequest"),
  reboot: command("Reboot", "RebootRequest"),
  shutdown: command("Shutdown", "ShutdownRequest"),
  rollback: command("Rollback"),
  legacyPull: command("ImagePull", "LegacyPullRequest"),
  // The request has no room for preserve or stage: they would skip Talos's own etcd checks or its drain.
  legacyUpgrade: command("Upgrade", "LegacyUpgradeRequest"),
  dmesg: machine("Dmesg", "DmesgRequest", "Data", data),
  events: machine("Events", "Empty", "Event", event),
  pull: rpc("/machine.ImageService/Pull", "PullRequest", "PullReply", z.object({ name: z.string() })),
  upgrade: rpc("/machine.LifecycleService/Upgrade", "UpgradeRequest", "UpgradeReply", progress),
};

export const REBOOT_MODES = { default: 0, powercycle: 1 };

export const decodePhaseEvent = decoder("PhaseEvent", z.object({ phase: z.string(), action: z.number() }));
export const decodeSequenceEvent = decoder(
  "SequenceEvent",
  z.object({ sequence: z.string(), error: z.object({ code: z.number(), message: z.string() }).nullable() }),
);
