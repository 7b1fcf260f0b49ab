// The provider's own process, under the SDK's real host script, with a stand-in for the engine.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { resolve } from "node:path";
import { promisify } from "node:util";
import { credentials, Server, ServerCredentials } from "@grpc/grpc-js";
import { EngineService } from "@pulumi/pulumi/proto/engine_grpc_pb";
import { ResourceProviderClient } from "@pulumi/pulumi/proto/provider_grpc_pb";
import { CreateRequest } from "@pulumi/pulumi/proto/provider_pb";
import { Empty } from "google-protobuf/google/protobuf/empty_pb";
import { Struct } from "google-protobuf/google/protobuf/struct_pb";
import { expect, onTestFinished, test } from "vitest";

const HOST = resolve("node_modules/@pulumi/pulumi/cmd/dynamic-provider/index.js");
const FINISH = { roll: "roll", row: "urn", step: "Finish", due: true };

/** `before` runs in the provider's process ahead of Paceline's code. */
async function startProvider(before = "") {
  const logged = [];
  const engine = new Server();
  engine.addService(EngineService, {
    log: ({ request }, reply) => (logged.push(request.getMessage()), reply(null, new Empty())),
  });
  const port = await promisify(engine.bindAsync.bind(engine))("127.0.0.1:0", ServerCredentials.createInsecure());
  const child = spawn(process.execPath, [HOST, `127.0.0.1:${port}`]);
  onTestFinished(() => (child.kill("SIGKILL"), engine.forceShutdown()));
  const address = `127.0.0.1:${parseInt(String(await once(child.stdout, "data")))}`;
  const client = new ResourceProviderClient(address, credentials.createInsecure(), { "grpc.enable_http_proxy": 0 });
  const __provider = `${before};
    const { perform } = require(${JSON.stringify(resolve("dist/components/pulumi/provider.js"))});
    exports.handler = () => ({ create: async (inputs) => ({ id: "id", outs: await perform(inputs) }) });`;
  const request = new CreateRequest().setProperties(Struct.fromJavaScript({ ...FINISH, __provider }));
  const step = async () => {
    const reply = await promisify(client.create.bind(client))(request);
    return JSON.parse(reply.getProperties().toJavaScript().result).status;
  };
  return { child, logged, step, cancel: () => promisify(client.cancel.bind(client))(new Empty()) };
}

test("it outlives the engine's Cancel, and ends by itself on the SIGINT that follows at the end of an update", async () => {
  const { child, logged, step, cancel } = await startProvider();
  expect(await step()).toBe("succeeded");
  await cancel();
  expect(await step()).toBe("succeeded");
  child.kill("SIGINT");
  await once(child, "exit");
  expect(logged).toEqual([]);
});

test.each([
  [
    "decodes Cancel otherwise",
    `require("@pulumi/pulumi/proto/provider_grpc_pb").ResourceProviderService.cancel = { requestDeserialize() {} }`,
  ],
  ["cannot be patched", `Object.freeze(require("google-protobuf/google/protobuf/empty_pb").Empty)`],
])("with an SDK that %s, it warns and goes on", async (_, sabotage) => {
  const { logged, step } = await startProvider(sabotage);
  expect(await step()).toBe("succeeded");
  expect(logged).toEqual([expect.stringContaining("cannot hear Ctrl-C")]);
});
