// LINSTOR's controller, and DRBD's resync after a node has been away. docs/development/lab.md lists the scenario's keys.
import { z } from "zod";
import { validate } from "../../../cluster/util/files";
import { duration, listOf } from "../../../cluster/util/schemas";
import type { Addon } from "../context";

const DRIVER = "linstor.csi.linbit.com";
const labels = { "app.kubernetes.io/component": "linstor-controller" };

const settings = z.strictObject({
  volumes: listOf(z.strictObject({ name: z.string(), replicas: z.array(z.string()).min(1) })),
  resync: duration.prefault("3s"),
  /** Without it, only the volumes and their class show that there is a LINSTOR. */
  controller: z.boolean().default(true),
});

const startLinstor: Addon = async (value, lab) => {
  const { volumes, resync, controller } = validate(settings, value ?? {}, "the scenario's linstor");
  const inStepAt = new Map<string, number>();
  const stateOn = (node: string): string | undefined => {
    if (!lab.host(node).up) return undefined;
    const left = (inStepAt.get(node) ?? 0) - Date.now();
    return left > 0 ? `SyncTarget(${(100 - (100 * left) / resync).toFixed(2)}%)` : "UpToDate";
  };

  lab.power.on("on", ({ host }) => inStepAt.set(host.name, Date.now() + resync));
  lab.power.on("off", ({ host, byClient }) => {
    for (const { name, replicas } of volumes) {
      const isLost = replicas.includes(host.name) && !replicas.some((node) => stateOn(node) === "UpToDate");
      if (byClient && isLost && !lab.referee.outages().volumes.includes(`default/${name}`))
        lab.referee.violation(`LINSTOR volume ${name} lost its last up-to-date replica with ${host.name}`);
    }
  });

  const resources = () =>
    volumes.flatMap(({ name, replicas }) =>
      replicas.map((node) => {
        const peers = replicas.filter((peer) => peer !== node);
        const connections = peers.map((peer) => [
          peer,
          lab.host(peer).up ? { connected: true } : { message: "Connecting" },
        ]);
        const drbd = lab.host(node).up ? { connections: Object.fromEntries(connections) } : {};
        const state = stateOn(node) && { disk_state: stateOn(node) };
        return { name, node_name: node, layer_object: { type: "DRBD", drbd }, volumes: [{ volume_number: 0, state }] };
      }),
    );
  lab.containers.serve({
    matches: ({ metadata }) => metadata.labels?.["app.kubernetes.io/component"] === "linstor-controller",
    exec: (_, command) =>
      /^linstor (-m|--machine-readable) .*(volume list|resource list-volumes)$/.test(command.join(" "))
        ? { exitCode: 0, stdout: JSON.stringify([resources()]) }
        : { exitCode: 2, stderr: "the lab simulates only the list of volumes" },
  });

  const terms = { accessModes: ["ReadWriteOnce"], storageClassName: "linstor" };
  const containers = [{ name: "linstor-controller", image: "piraeus-server" }];
  const deployment = {
    apiVersion: "apps/v1",
    kind: "Deployment",
    metadata: { name: "linstor-controller", namespace: "piraeus-datastore" },
    spec: { selector: { matchLabels: labels }, template: { metadata: { labels }, spec: { containers } } },
  };
  const copies = Math.max(1, ...volumes.map(({ replicas }) => replicas.length));
  await lab.kube.apply([
    ...(controller ? [deployment] : []),
    {
      apiVersion: "storage.k8s.io/v1",
      kind: "StorageClass",
      metadata: { name: "linstor" },
      provisioner: DRIVER,
      parameters: { [`${DRIVER}/placementCount`]: String(copies) },
    },
    ...volumes.flatMap(({ name }) => [
      {
        apiVersion: "v1",
        kind: "PersistentVolume",
        metadata: { name },
        spec: {
          ...terms,
          capacity: { storage: "1Gi" },
          claimRef: { namespace: "default", name },
          csi: { driver: DRIVER, volumeHandle: name },
        },
      },
      {
        apiVersion: "v1",
        kind: "PersistentVolumeClaim",
        metadata: { name },
        spec: { ...terms, volumeName: name, resources: { requests: { storage: "1Gi" } } },
      },
    ]),
  ]);
};

export default startLinstor;
