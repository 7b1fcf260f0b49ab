// The stack's outputs as its last update left them.
import * as pulumi from "./sdk";

export class EarlierOutputs {
  private readonly stack: pulumi.StackReference;

  constructor(name: string, parent?: pulumi.Resource) {
    const own = `${pulumi.getOrganization()}/${pulumi.getProject()}/${pulumi.getStack()}`;
    this.stack = new pulumi.StackReference(name, { name: own }, { parent });
  }

  /** In a user's own program, an output of this name may be anything. */
  async list(name: string): Promise<unknown[]> {
    const details = await this.stack.getOutputDetails(name);
    const value: unknown = details.value ?? details.secretValue;
    return Array.isArray(value) ? (value as unknown[]) : [];
  }
}
