// `npm run demo`: a blocked preview, the fix, the roll and its record, all in the lab.
import { join } from "node:path";
import { styleText } from "node:util";
import { join as shellLine } from "shlex";
import { type Lab, withLab } from "./lab";

const FIXES = {
  stores: { iscsi: { disposition: "migrate" } },
  exceptions: [
    {
      node: "cp-3",
      store: "uefi",
      signature: "Boot0004: failed unmarshaling ExtraPath: dangling bytes at the end of device path: 0000",
      reason: "The firmware wrote this entry. Leaving it is safer than rewriting NVRAM.",
    },
  ],
};

function heading(text: string): void {
  console.log(`\n${styleText("bold", `== ${text}`)}`);
}

async function show(lab: Lab, expected: "succeeds" | "is refused", command: string, ...args: string[]): Promise<void> {
  console.log(styleText("cyan", `\n$ ${shellLine([command, ...args])}`));
  const { exitCode } = await lab.run(command, args, { inherit: true });
  if ((exitCode === 0) !== (expected === "succeeds")) throw new Error(`${command} exited with ${exitCode}.`);
}

async function demonstrate(lab: Lab): Promise<void> {
  heading("talconfig.yaml asks for Talos v1.13.8. The nodes run v1.13.7.");
  await show(lab, "succeeds", "paceline", "targets");

  heading("The preview is blocked by two things that the nodes remember and Git does not.");
  await show(lab, "is refused", "pulumi", "preview", "--suppress-outputs");

  heading("The fix: migrate the iSCSI records, and accept this one firmware error on this one node.");
  for (const [key, value] of Object.entries(FIXES)) {
    await show(lab, "succeeds", "pulumi", "config", "set", `paceline:${key}`, JSON.stringify(value));
  }

  heading("The roll.");
  await show(lab, "succeeds", "pulumi", "up", "--yes", "--skip-preview", "--suppress-outputs");

  heading("The record.");
  await show(lab, "succeeds", "paceline", "report");

  heading("The referee, which watched from the lab's side.");
  const { violations, nodes } = lab.report();
  console.table(nodes);
  if (violations.length > 0) throw new Error(`Violations:\n${violations.join("\n")}`);
  console.log("Referee's verdict: no violations.");
}

heading("Starting the lab: a real Kubernetes control plane, and six simulated Talos nodes with Longhorn.");
withLab(join(__dirname, "scenarios/demo.yaml"), demonstrate).catch((error: Error) => {
  console.error(error.message);
  process.exitCode = 1;
});
