import { expect, test } from "vitest";
import { ApiError } from "../../../../cluster/util/errors";
import { Lease, LockLost } from "../../../../components/lock/lease";
import { storeOf } from "../run/stand-in";

const KEY = "leases/paceline";
const NO_KURED = { list: async () => [] };

/** A Lease that has been renewed once, on a server that checks resource versions. */
async function held() {
  const objects = new Map();
  const store = storeOf(objects);
  const calls: string[] = [];
  let version = 0;
  const touch = (spec = {}) => {
    Object.assign(objects.get(KEY).spec, spec);
    objects.get(KEY).metadata.resourceVersion = String(++version);
  };
  const kube = {
    ...store,
    get: (kind, ref) => (calls.push(`get ${kind.plural}`), store.get(kind, ref)),
    list: (kind) => (calls.push(`list ${kind.plural}`), store.list(kind)),
    async patch(kind, ref, body) {
      calls.push(`patch ${kind.plural}`);
      if (kind.plural !== "leases") return store.patch(kind, ref, body);
      if (objects.has(KEY) && body.metadata.resourceVersion !== String(version)) throw new ApiError(409, "modified");
      await store.patch(kind, ref, body);
      touch();
      return store.get(kind, ref);
    },
  };
  const lease = new Lease(kube, "p/s", "1");
  await lease.take();
  touch();
  await lease.renew(NO_KURED);
  calls.length = 0;
  return { lease, objects, store, calls, touch };
}

test("a Lease that someone has only edited is still ours", async () => {
  const { lease, calls, touch } = await held();
  touch();
  await lease.renew(NO_KURED);
  expect(calls).toEqual(["get leases", "patch leases"]);
});

test("a Lease that another has taken, or that has gone, is lost and left alone", async () => {
  const { lease, calls, touch } = await held();
  touch({ holderIdentity: "other#1" });
  await expect(lease.renew(NO_KURED)).rejects.toThrow(LockLost);
  expect(calls).toEqual(["get leases"]);

  const other = await held();
  other.objects.delete(KEY);
  await expect(other.lease.renew(NO_KURED)).rejects.toThrow(LockLost);
  expect(other.calls).toEqual(["get leases"]);
});

test("where kured runs, its lock is read afresh and taken only if it is free", async () => {
  const { lease, objects, store } = await held();
  const LOCK = "weave.works/kured-node-lock";
  const kured = (annotations) => ({
    metadata: { name: "kured", namespace: "kube-system", annotations },
    spec: { template: { spec: { containers: [{ image: "kured:1" }] } } },
  });
  const stale = { list: (kind) => storeOf(new Map([["daemonsets/kured", kured({})]])).list(kind) };
  const holder = () => JSON.parse(objects.get("daemonsets/kured").metadata.annotations[LOCK]).nodeID;

  objects.set("daemonsets/kured", kured({ [LOCK]: '{"nodeID":"w-2"}' }));
  await lease.renew(stale);
  expect(holder()).toBe("w-2");
  objects.set("daemonsets/kured", kured({}));
  await lease.renew(store);
  expect(holder()).toBe("paceline");
});
