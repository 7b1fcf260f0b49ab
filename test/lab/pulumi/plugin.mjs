// Serves a resource provider to the engine. It asks for secrets in the clear, and the engine marks them again.
import { createRequire } from "node:module";

const require = createRequire(import.meta.url);
const grpc = require("@grpc/grpc-js");
const { ResourceProviderService } = require("@pulumi/pulumi/proto/provider_grpc_pb");
const messages = require("@pulumi/pulumi/proto/provider_pb");
const { EngineClient } = require("@pulumi/pulumi/proto/engine_grpc_pb");
const { LogRequest, LogSeverity } = require("@pulumi/pulumi/proto/engine_pb");
const { PluginInfo } = require("@pulumi/pulumi/proto/plugin_pb");
const { Empty } = require("google-protobuf/google/protobuf/empty_pb");
const { Struct } = require("google-protobuf/google/protobuf/struct_pb");

const plain = (struct) => struct?.toJavaScript() ?? {};
const struct = (value) => Struct.fromJavaScript(JSON.parse(JSON.stringify(value)));

let engine;

/** Shows on the resource's row, and is left out of the diagnostics at the end. */
export function showStatus(urn, message) {
  engine ??= new EngineClient(process.argv.at(-1), grpc.credentials.createInsecure(), { "grpc.enable_http_proxy": 0 });
  const request = new LogRequest().setSeverity(LogSeverity.INFO).setUrn(urn).setMessage(message).setEphemeral(true);
  return new Promise((done) => engine.log(request, done));
}

/** `provider` has create, update and delete, and may have configure, check, replaces and invoke. */
export function servePlugin(name, provider) {
  const methods = {
    getPluginInfo: () => new PluginInfo().setVersion(require(`@pulumi/${name}/package.json`).version),
    cancel: () => new Empty(),
    configure(request) {
      provider.configure?.(plain(request.getArgs()));
      return new messages.ConfigureResponse();
    },
    check(request) {
      const news = plain(request.getNews());
      const inputs = provider.check?.(request.getUrn(), plain(request.getOlds()), news) ?? news;
      return new messages.CheckResponse().setInputs(struct(inputs));
    },
    // With no answer of its own, the engine compares the inputs.
    diff(request) {
      const replaces = provider.replaces?.(plain(request.getOlds()), plain(request.getNews())) ?? [];
      const { DIFF_SOME, DIFF_UNKNOWN } = messages.DiffResponse.DiffChanges;
      return new messages.DiffResponse()
        .setReplacesList(replaces)
        .setChanges(replaces.length > 0 ? DIFF_SOME : DIFF_UNKNOWN);
    },
    async create(request) {
      const { id, outputs } = await provider.create(request.getUrn(), plain(request.getProperties()));
      return new messages.CreateResponse().setId(id).setProperties(struct(outputs));
    },
    async update(request) {
      const outputs = await provider.update(plain(request.getOlds()), plain(request.getNews()), request.getUrn());
      return new messages.UpdateResponse().setProperties(struct(outputs));
    },
    async delete(request) {
      await provider.delete(plain(request.getProperties()), request.getUrn());
      return new Empty();
    },
    read: (request) =>
      new messages.ReadResponse()
        .setId(request.getId())
        .setProperties(request.getProperties())
        .setInputs(request.getInputs()),
    async invoke(request) {
      if (!provider.invoke) throw new Error(`The lab's stand-in for ${name} has no ${request.getTok()}.`);
      return new messages.InvokeResponse().setReturn(struct(await provider.invoke(plain(request.getArgs()))));
    },
  };
  const handler = (method) => async (call, reply) => {
    try {
      reply(null, await method(call.request));
    } catch (error) {
      reply({ code: grpc.status.UNKNOWN, details: error.message });
    }
  };
  const server = new grpc.Server();
  server.addService(
    ResourceProviderService,
    Object.fromEntries(Object.entries(methods).map(([key, method]) => [key, handler(method)])),
  );
  server.bindAsync("127.0.0.1:0", grpc.ServerCredentials.createInsecure(), (error, port) => {
    if (error) throw error;
    console.log(port);
  });
}
