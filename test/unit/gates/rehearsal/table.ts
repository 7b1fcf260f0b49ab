import { expect, test } from "vitest";
import { rehearsalGate } from "../../../../gates/rehearsal/gate";
import { Stage } from "./rig";

/** One test for each row: its name, what it does to the cluster, the context, then a pattern for every finding. */
export function table(rows, gate = rehearsalGate, build = () => new Stage()) {
  test.each(rows)("%s", async (_name, spoil, context, ...expected) => {
    const stage = build();
    spoil(stage);
    const { findings } = await stage.judge(gate, context);
    expect(findings).toEqual(expected.map((pattern) => expect.stringMatching(pattern)));
  });
}
