import { expect, test } from "vitest";
import { checkApproval, digestOf } from "../../../components/approval";
import { settings } from "../../../components/settings";
import { run } from "./fixtures";

const work = (node: string, image = "a:v1.13.9") => ({ node, target: { version: "v1.13.9", image } });
const migration = (node: string) => ({ node, store: "iscsi", migration: { edits: [{ key: "k" }] } });
const digest = (due: object[], reports: object[] = [], config: object = {}) =>
  digestOf(settings.parse(config), due, reports);
const both = digest([work("a"), work("b")], [migration("a")]);
const exceptions = [
  { node: "a", store: "uefi", signature: "dangling bytes at the end of device path: 0000", reason: "r" },
];

test("the digest does not depend on the order, which follows the etcd leader", () => {
  expect(digest([work("b"), work("a")], [migration("a")]).digest).toBe(both.digest);
});

test.each([
  ["nodes", digest([work("a"), work("c")], [migration("a")])],
  ["image", digest([work("a"), work("b", "other:v1.13.9")], [migration("a")])],
  ["migrations", digest([work("a"), work("b")], [migration("a"), migration("b")])],
  ["exceptions", digest([work("a"), work("b")], [migration("a")], { exceptions })],
  ["outages", digest([work("a"), work("b")], [migration("a")], { outages: { controlPlane: true } })],
])("work with other %s is refused", (_, other) => {
  expect(checkApproval(both.digest, other, []).findings).toMatchObject([{ verdict: "block" }]);
});

test("the rest of an approved run stays approved, until that run has succeeded", () => {
  const after = (status, rest) =>
    checkApproval(both.digest, rest, [run(1, [], { status, approval: both })]).findings.length;
  expect(after("failed", digest([work("b")], [migration("b")]))).toBe(0);
  expect(after("failed", digest([work("b"), work("c")]))).toBe(1);
  expect(after("succeeded", digest([work("b")]))).toBe(1);
});
