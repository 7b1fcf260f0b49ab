import * as pulumi from "./sdk";

/** Never settles for a value that a preview does not know. */
export function known<Value>(output: pulumi.Output<Value>): Promise<Value> {
  return new Promise((resolve) => output.apply(resolve));
}

export function unknownInPreview<Value>(): pulumi.Output<Value> {
  return pulumi.output(pulumi.unknown) as unknown as pulumi.Output<Value>;
}
