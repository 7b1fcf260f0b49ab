// As much of Pulumi's SDK and engine as an update of the program uses. There is no preview, and no shell command.
import type { Process } from "./process";
import { Controller } from "./signals";

type Properties = Record<string, unknown>;

interface DynamicProvider {
  diff(id: string, olds: Properties, news: Properties): Promise<{ changes: boolean }>;
  create(inputs: Properties): Promise<{ outs: Properties }>;
  update(id: string, olds: Properties, news: Properties): Promise<{ outs: Properties }>;
}

class Output {
  constructor(readonly value: Promise<unknown>) {}

  apply(change: (value: unknown) => unknown): Output {
    return output(this.value.then(change));
  }
}

export async function valueOf(input: unknown): Promise<unknown> {
  const value = await input;
  return value instanceof Output ? value.value : value;
}

/** An Output also has an Output for each property of its value. */
function output(input: unknown): Output {
  return new Proxy(new Output(valueOf(input)), {
    get: (own, key) =>
      key in own || key === "then" ? Reflect.get(own, key) : own.apply((value) => Reflect.get(Object(value), key)),
  });
}

export async function valuesOf(inputs: Properties): Promise<Properties> {
  const entries = await Promise.all(Object.entries(inputs).map(async ([key, input]) => [key, await valueOf(input)]));
  return JSON.parse(JSON.stringify(Object.fromEntries(entries)));
}

/** The engine gives its provider this long to end. */
const LAST_SECONDS_MS = 5_000;

function endIfCancelled(update: Process): void {
  if (update.cancellation.signal.aborted && update.stepsInFlight === 0)
    update.after(LAST_SECONDS_MS, () => update.end());
}

async function register(update: Process, provider: DynamicProvider, urn: string, given: Properties) {
  const inputs = await valuesOf(given);
  await new Promise<void>((resolve) => update.after(1, resolve));
  const { resources } = update.stack;
  const olds = resources.get(urn);
  if (olds && !(await provider.diff(urn, olds, inputs)).changes) return olds;
  if (!update.cancellation.signal.aborted) {
    update.stepsInFlight++;
    const { outs } = await (olds ? provider.update(urn, olds, inputs) : provider.create(inputs));
    update.stepsInFlight--;
    resources.set(urn, outs);
    if (!update.cancellation.signal.aborted) return outs;
  }
  // After Ctrl-C the engine starts no step, and the program never gets as far as its outputs.
  endIfCancelled(update);
  return new Promise<Properties>(() => {});
}

export function pulumiSdk(current: () => Process, require: (id: string) => unknown) {
  class Resource {
    readonly urn = output("urn");
  }
  class DynamicResource extends Resource {
    constructor(provider: DynamicProvider, name: string, inputs: Properties, ...[, , type]: unknown[]) {
      super();
      const outs = register(current(), provider, `${type} ${name}`, inputs);
      for (const key of Object.keys(inputs)) Reflect.set(this, key, output(outs.then((all) => all[key])));
    }
  }
  class CustomResource extends DynamicResource {
    constructor(token: string, name: string, { __provider, ...inputs }: Properties) {
      const exports: { handler?: () => DynamicProvider } = {};
      new Function("exports", "require", __provider as string)(exports, require);
      super(exports.handler!(), name, inputs, undefined, undefined, token.replace(/.*:/, ""));
    }
  }
  class StackReference {
    private readonly outputs = current().stack.outputs;
    getOutputDetails = async (name: string) => ({ value: structuredClone(this.outputs[name]) });
  }
  const log = async (text: string) => void current().messages.push(text);
  const asText = (value: unknown): string => (typeof value === "string" ? value : JSON.stringify(value));

  return {
    output,
    secret: output,
    unsecret: output,
    isSecret: (input: unknown) => valueOf(input).then(() => false),
    createUrn: (name: string) => output(name),
    getOrganization: () => "organization",
    getProject: () => "paceline",
    getStack: () => current().stack.id,
    ComponentResource: Resource,
    CustomResource,
    ProviderResource: Resource,
    StackReference,
    dynamic: { Resource: DynamicResource },
    log: { debug: async () => {}, info: log, warn: log, error: log },
    runtime: {
      isDryRun: () => false,
      allConfig: () =>
        Object.fromEntries(Object.entries(current().config).map(([key, value]) => [`paceline:${key}`, asText(value)])),
    },
  };
}

/** The provider's view of the engine, which here never dies alone. */
export function engineModule(current: () => Process) {
  return {
    Engine: class {
      private readonly update = current();
      readonly signal = this.update.cancellation.signal;
      readonly dismissal = new Controller().signal;
      confirmAlive = async () => {};
      flush = async () => {};
      status = () => {};
      warn = (text: string) => void this.update.messages.push(text);
    },
  };
}
