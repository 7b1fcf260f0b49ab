// A gate without its mark is asked only in the preflight, and misses whatever goes wrong during the drain.
import { expect, test } from "vitest";
import { builtInGates } from "../../../gates";

test.each([
  ["guardsDrain", ["drain", "backups", "volsyncMovers", "cnpgBackups"]],
  ["guardsReboot", ["etcd", "longhorn", "rivals", "flatcar", "ceph", "openbao", "linstorReplicas"]],
])("%s marks the gates that are asked again at the call", (mark, names) => {
  expect(builtInGates.filter((gate) => gate[mark]).map(({ name }) => name)).toEqual(names);
});
