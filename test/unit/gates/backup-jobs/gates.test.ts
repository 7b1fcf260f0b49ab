import { describe, expect, test } from "vitest";
import { cnpgBackupsGate } from "../../../../gates/backup-jobs/cnpg";
import { volsyncGate } from "../../../../gates/backup-jobs/volsync";
import { ago, lines, pod, standIn } from "../../stand-ins/api";

const metadata = { namespace: "app", name: "data" };
const draining = { isDraining: true };

function table(gate, rows) {
  test.each(rows)("%s", async (_name, objects, context, ...expected) => {
    const findings = await (await standIn(objects)).ask(gate, context);
    expect(lines(findings)).toEqual(expected.map((pattern) => expect.stringMatching(pattern)));
  });
}

describe("VolSync", () => {
  const source = ({ status = "True", since = ago(60), kind = "ReplicationSource", ...spec } = {}) => ({
    apiVersion: "volsync.backube/v1alpha1",
    kind,
    metadata,
    spec: { trigger: { schedule: "0 * * * *" }, ...spec },
    status: { lastSyncStartTime: since, conditions: [{ type: "Synchronizing", status }] },
  });
  const mover = (node, job = "volsync-src-data") =>
    pod("app", `${job}-x`, node, {
      labels: { "app.kubernetes.io/created-by": "volsync" },
      metadata: { ownerReferences: [{ apiVersion: "batch/v1", kind: "Job", name: job, uid: "1", controller: true }] },
    });
  const idle = source({ status: "False" });

  // prettier-ignore
  table(volsyncGate, [
    ["between two backups", [idle], {}],
    ["in a backup", [source()], {}, /^wait: VolSync ReplicationSource app\/data is synchronizing/],
    ["paused", [source({ paused: true })], {}],
    ["stuck for a day", [source({ since: ago(86_400) })], {}, /^warn: .* after 24h/],
    ["with no trigger, and so no end", [source({ trigger: undefined }), mover("w-1")], {}, /^warn: .* no end/],
    ["in a restore", [idle, source({ kind: "ReplicationDestination", trigger: { manual: "once" } })], {}, /^wait: .*Destination/],
    ["listening for a peer", [idle, source({ kind: "ReplicationDestination", rsyncTLS: {} }), mover("w-2")], {}],
    ["in a drain, with its mover on the node", [source(), mover("w-1")], draining, /^wait/],
    ["the same in a resumed drain", [source(), mover("w-1")], { ...draining, excused: ["w-1"] }, /^wait/],
    ["in a drain, with only another's mover on the node", [source(), mover("w-2"), mover("w-1", "volsync-src-other")], draining],
    ["in a drain, with no mover yet", [source()], draining],
    ["while a node is being mended", [source(), mover("w-1")], { excused: ["w-1"] }, /^warn/],
  ]);

  test("does not apply where it is not installed, and names its key where it may not look", async () => {
    expect(await (await standIn([], { forbidden: ["replicationsources"] })).ask(volsyncGate)).toBeUndefined();
    expect(await (await standIn([source()], { forbidden: ["replicationsources"] })).ask(volsyncGate)).toMatchObject([
      { verdict: "warn", fix: expect.stringContaining("footprint: { volsync: true }") },
    ]);
  });
});

describe("CloudNativePG", () => {
  const backup = (phase) => ({
    apiVersion: "postgresql.cnpg.io/v1",
    kind: "Backup",
    metadata,
    status: { phase, startedAt: ago(60), instanceID: { podName: "pg-2" } },
  });

  // prettier-ignore
  table(cnpgBackupsGate, [
    ...["completed", "failed", "walArchivingFailing"].map((phase) => [`a backup that is ${phase}`, [backup(phase)], {}]),
    ...["pending", "started", "running", "finalizing"].map((phase) => [`a backup that is ${phase}`, [backup(phase)], {}, `^wait: CloudNativePG backup app/data is ${phase}`]),
    ["in a drain, of an instance on the node", [backup("running"), pod("app", "pg-2", "w-1")], draining, /^wait/],
    ["in a drain, of one elsewhere", [backup("running"), pod("app", "pg-2", "w-2")], draining],
  ]);
});
