import { afterEach, expect, test, vi } from "vitest";
import { connectWith } from "../../../components/config/connection";
import { update } from "../../../components/update";

vi.mock("../../../components/pulumi/sdk", () => ({
  getProject: () => "p",
  getStack: () => "s",
  log: { error() {} },
  runtime: {
    isDryRun: () => true,
    allConfig: () => ({ "paceline:operation": "upgrade", "paceline:maxNodes": "1", "paceline:request": "stack" }),
  },
}));
vi.mock("../../../components/pulumi/exit");
vi.mock("../../../components/pulumi/resources", () => ({}));
vi.mock("../../../components/register", () => ({}));
vi.mock("../../../components/config/connection", async (original) => ({
  ...(await original()),
  connectWith: vi.fn().mockRejectedValue(new Error("no cluster")),
}));
afterEach(() => void vi.unstubAllEnvs());

test("PACELINE_ONCE wins over the arguments, which win over the stack", async () => {
  vi.stubEnv("PACELINE_ONCE", "{operation: rollback}");
  const request = { name: "roll", args: { operation: "reboot", maxNodes: 2 }, earlierRuns: [] };
  expect(await update(request)).toMatchObject({ blockers: ["no cluster"] });
  expect(connectWith.mock.calls[0][0]).toMatchObject({ operation: "rollback", maxNodes: 2, request: "stack" });
});
