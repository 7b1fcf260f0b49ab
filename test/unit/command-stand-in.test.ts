import { spawn } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { promisify } from "node:util";
import { credentials, Server, ServerCredentials } from "@grpc/grpc-js";
import { EngineService } from "@pulumi/pulumi/proto/engine_grpc_pb";
import { ResourceProviderClient } from "@pulumi/pulumi/proto/provider_grpc_pb";
import { CreateRequest } from "@pulumi/pulumi/proto/provider_pb";
import { Empty } from "google-protobuf/google/protobuf/empty_pb";
import { Struct } from "google-protobuf/google/protobuf/struct_pb";
import { expect, onTestFinished, test } from "vitest";

const urn = "urn:pulumi:lab::lab::command:local:Command::hook";

test("the lab's Command shows output only as a passing status, as the official provider does", async () => {
  const logged = [];
  const engine = new Server();
  engine.addService(EngineService, {
    log: ({ request }, reply) => (logged.push(request.toObject()), reply(null, new Empty())),
  });
  const enginePort = await promisify(engine.bindAsync.bind(engine))("127.0.0.1:0", ServerCredentials.createInsecure());
  const script = join(__dirname, "../lab/pulumi/command-provider.mjs");
  const plugin = spawn(process.execPath, [script, `127.0.0.1:${enginePort}`]);
  onTestFinished(() => (plugin.kill(), engine.forceShutdown()));
  const address = `127.0.0.1:${parseInt(String(await once(plugin.stdout, "data")))}`;
  const provider = new ResourceProviderClient(address, credentials.createInsecure(), { "grpc.enable_http_proxy": 0 });
  const create = async (inputs) => {
    const request = new CreateRequest().setUrn(urn).setProperties(Struct.fromJavaScript(inputs));
    return (await promisify(provider.create.bind(provider))(request)).getProperties().toJavaScript();
  };

  expect(await create({ create: "echo hidden; echo", logging: "none" })).toMatchObject({ stdout: "hidden\n" });
  expect(await create({ create: "echo one; echo two" })).toMatchObject({ stdout: "one\ntwo" });
  expect(logged).toMatchObject(["one", "two"].map((message) => ({ urn, message, ephemeral: true })));
});
