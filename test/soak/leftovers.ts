import assert from "node:assert/strict";
import { holdsLease, taintedNodes } from "../drive";
import type { Lab } from "../lab";

/** For a lab whose Deployment `writer`, of one replica, is fenced. */
export async function requireNothingLeft(lab: Lab): Promise<void> {
  assert(!(await holdsLease(lab)), "the Lease is still held");
  const { body: writer } = await lab.kube("GET", "/apis/apps/v1/namespaces/default/deployments/writer");
  assert.equal(writer.spec.replicas, 1, "the writer is still fenced");
  assert.doesNotMatch(JSON.stringify(writer.metadata.labels ?? {}), /paceline|fluxcd/, "the fence's labels are left");
  assert.deepEqual((await lab.addons.monitoring?.alertmanager.silences()) ?? [], [], "our silences are left");
  for (const plural of ["pods", "persistentvolumeclaims"]) {
    const { body } = await lab.kube("GET", `/api/v1/${plural}?labelSelector=app.kubernetes.io/managed-by=paceline`);
    const names = body.items.map(({ metadata }) => metadata.name);
    assert.deepEqual(names, [], `our ${plural} are left`);
  }
  assert.deepEqual(await taintedNodes(lab), [], "our taint is left");
  for (const { metadata } of (await lab.kube("GET", "/api/v1/nodes")).body.items)
    assert.doesNotMatch(JSON.stringify(metadata.annotations ?? {}), /paceline/, `our mark is left on ${metadata.name}`);
}
