// Stands in for pulumi-language-nodejs, which conda-forge's build of the engine lacks.
import { spawn } from "node:child_process";
import { createRequire } from "node:module";
import { join } from "node:path";

const require = createRequire(import.meta.url);
const grpc = require("@grpc/grpc-js");
const { LanguageRuntimeService } = require("@pulumi/pulumi/proto/language_grpc_pb");
const messages = require("@pulumi/pulumi/proto/language_pb");
const { PluginInfo } = require("@pulumi/pulumi/proto/plugin_pb");

/** The program has already told the user what went wrong. */
const BAIL = 32;
const KILL_DELAY = 5000;
const engine = process.argv.at(-1);
const programs = new Set();

function run(call, reply) {
  const { request } = call;
  const info = request.getInfo();
  const directory = info.getProgramDirectory();
  const flags = {
    monitor: request.getMonitorAddress(),
    engine,
    organization: request.getOrganization(),
    project: request.getProject(),
    "root-directory": info.getRootDirectory(),
    stack: request.getStack(),
    pwd: directory,
    parallel: request.getParallel(),
  };
  const args = [
    createRequire(join(directory, "index.js")).resolve("@pulumi/pulumi/cmd/run"),
    ...Object.entries(flags).flatMap(([flag, value]) => (value === "" ? [] : [`--${flag}`, `${value}`])),
    ...(request.getDryrun() ? ["--dry-run"] : []),
    info.getEntryPoint(),
    ...request.getArgsList(),
  ];
  const config = request
    .getConfigMap()
    .toArray()
    .map(([key, value]) => [key.replace(":", ":config:"), value]);
  const env = {
    ...process.env,
    PULUMI_CONFIG: JSON.stringify(Object.fromEntries(config)),
    PULUMI_CONFIG_SECRET_KEYS: JSON.stringify(request.getConfigsecretkeysList()),
    ...(info.getOptions()?.toJavaScript().typescript !== false && { PULUMI_NODEJS_TYPESCRIPT: "true" }),
  };
  const program = spawn(process.execPath, args, { env, stdio: ["ignore", "inherit", "inherit"] });
  programs.add(program);
  call.on("cancelled", () => interrupt(program));
  program.on("exit", (code) => {
    programs.delete(program);
    const response = new messages.RunResponse().setBail(code === BAIL);
    // Death by a signal has no code. Taken for success, it would make the engine delete what was not yet registered.
    if (code !== 0 && code !== BAIL) response.setError(`Program exited with non-zero exit code: ${code ?? -1}`);
    reply(null, response);
  });
}

function installDependencies(call) {
  const cwd = call.request.getInfo().getProgramDirectory();
  const npm = spawn("npm", ["install", "--loglevel=error"], { cwd, stdio: ["ignore", "pipe", "pipe"] });
  npm.stdout.on("data", (bytes) => call.write(new messages.InstallDependenciesResponse().setStdout(bytes)));
  npm.stderr.on("data", (bytes) => call.write(new messages.InstallDependenciesResponse().setStderr(bytes)));
  npm.on("close", (code) => (code === 0 ? call.end() : call.emit("error", new Error(`npm exited with ${code}`))));
}

function interrupt(program) {
  if (program.kill("SIGINT")) setTimeout(() => program.kill("SIGKILL"), KILL_DELAY).unref();
}

const server = new grpc.Server({ "grpc.max_receive_message_length": 400 * 1024 * 1024 });
server.addService(LanguageRuntimeService, {
  run,
  installDependencies,
  getPluginInfo: (_, reply) => reply(null, new PluginInfo()),
  getRequiredPlugins: (_, reply) => reply(null, new messages.GetRequiredPluginsResponse()),
  getProgramDependencies: (_, reply) => reply(null, new messages.GetProgramDependenciesResponse()),
  about: (_, reply) =>
    reply(null, new messages.AboutResponse().setExecutable(process.execPath).setVersion(process.version)),
  cancel: (call, reply) => {
    programs.forEach(interrupt);
    reply(null, call.request);
  },
});
server.bindAsync("127.0.0.1:0", grpc.ServerCredentials.createInsecure(), (error, port) => {
  if (error) throw error;
  console.log(port);
});
