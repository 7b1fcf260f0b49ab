import { describeStores } from "../../../gates/stores";
import { settings } from "../../../components/settings";
import { nodeRecord } from "../../../components/record";

export const STORES = describeStores(settings.parse({}));
export const PRINTS = { iscsi: "a1a1a1", uefi: "b2b2b2", etcd: "absent", machineConfig: "c3c3c3" };

export const at = (minutes: number) => new Date(Date.UTC(2026, 2, 1, 10) + minutes * 60_000).toISOString();

export const seen = (version: string, prints = {}) => ({
  version,
  bootId: "boot",
  fingerprints: { ...PRINTS, ...prints },
});

const attempt = (fields: object) =>
  nodeRecord.parse({
    ...{ format: 1, node: "w-1", role: "worker", unfinished: false, changed: true },
    ...{ steps: [], gates: {}, migrations: [], notes: {} },
    ...fields,
  });

export const upgradeOf = (fields = {}) =>
  attempt({
    ...{ run: 1, operation: "upgrade", status: "failed", startedAt: at(0), finishedAt: at(9) },
    target: { version: "v1.13.8" },
    before: seen("v1.13.7"),
    after: seen("v1.13.8"),
    postconditions: [
      { name: "Ready", held: true },
      { name: "storage attaches", held: false, detail: "exit status 7" },
    ],
    ...fields,
  });

export const rollbackOf = (fields = {}) =>
  attempt({
    ...{ run: 2, operation: "rollback", status: "succeeded", startedAt: at(30), finishedAt: at(38) },
    target: { version: "v1.13.7" },
    before: seen("v1.13.8"),
    after: seen("v1.13.7"),
    postconditions: ["Ready", "storage attaches", "stayed up"].map((name) => ({ name, held: true })),
    ...fields,
  });
