// Resources of Pulumi's dynamic provider. The SDK's own class would load the TypeScript compiler to serialise a closure.
import type { dynamic } from "@pulumi/pulumi";
import * as pulumi from "./sdk";

export const typeOf = (name: string): string => `pulumi-nodejs:dynamic/paceline:${name}`;

/**
 * What the provider's process evaluates. It is stored twice for each resource, so it should hold only the way to the
 * real code. `make` travels as its source: it can use nothing from its own module.
 */
export function providerText(make: (argument: string) => dynamic.ResourceProvider, argument = ""): string {
  return `exports.handler = () => (${make.toString().replace(/\n\s*/g, " ")})(${JSON.stringify(argument)})`;
}

export class DynamicResource extends pulumi.CustomResource {
  constructor(type: string, name: string, text: string, inputs: object, opts: pulumi.CustomResourceOptions) {
    super(typeOf(type), name, { ...inputs, __provider: text }, opts);
  }
}

/**
 * Stands in for Pulumi's default dynamic provider, into whose state engines from 3.139 copy the stack's whole config.
 * A name that starts with "default" gets it the same treatment: no resource, no need to be named in `--target`, and no
 * replacement of the resources that an earlier release made with the default one.
 */
export function dynamicProvider(name: string, parent: pulumi.Resource): pulumi.ProviderResource {
  return new DynamicProvider("pulumi-nodejs", `default_${name}`, {}, { parent });
}

class DynamicProvider extends pulumi.ProviderResource {}
