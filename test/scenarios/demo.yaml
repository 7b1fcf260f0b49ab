# Six nodes on Talos 1.13.7, with Longhorn volumes and a budgeted workload, to be rolled to 1.13.8. Two of them remember
# something that Git does not: w-1 has an iSCSI record that 1.13.8 cannot read, and cp-3 a malformed UEFI boot entry.
nodes:
  - { name: cp-1, role: controlplane, version: v1.13.7 }
  - { name: cp-2, role: controlplane, version: v1.13.7 }
  - name: cp-3
    role: controlplane
    version: v1.13.7
    files:
      /sys/firmware/efi/efivars/Boot0004-8be4df61-93ca-11d2-aa0d-00e098032b8c:
        hex: 070000000100000042004f005300000004012a00010000000008000000000000002003000000000000112233445566778899aabbccddeeff0202040412005c0061002e0065006600690000007fff04000000
  - name: w-1
    role: worker
    version: v1.13.7
    files:
      /var/lib/iscsi/nodes/iqn.2019-10.io.longhorn:old/127.0.0.1,3260,1/default: |
        node.name = iqn.2019-10.io.longhorn:old
        node.tpgt = 1
        node.startup = manual
        node.session.conn_reopen_log_freq = 1
        node.conn[0].address = 127.0.0.1
        node.conn[0].port = 3260
  - { name: w-2, role: worker, version: v1.13.7 }
  - { name: w-3, role: worker, version: v1.13.7 }

longhorn:
  volumes:
    - { name: db, replicas: [w-1, w-2, w-3], attachedTo: w-2 }
    - { name: photos, replicas: [cp-1, w-3], attachedTo: w-3 }

manifests:
  - apiVersion: apps/v1
    kind: Deployment
    metadata: { name: web, namespace: default }
    spec:
      replicas: 4
      selector: { matchLabels: { app: web } }
      template:
        metadata: { labels: { app: web } }
        spec: { containers: [{ name: web, image: web }] }
  - apiVersion: policy/v1
    kind: PodDisruptionBudget
    metadata: { name: web, namespace: default }
    spec: { maxUnavailable: 1, selector: { matchLabels: { app: web } } }

files:
  talenv.yaml: |
    talosVersion: v1.13.8
  talconfig.yaml: |
    clusterName: demo
    talosVersion: ${talosVersion}
    nodes:
      - { hostname: cp-1, ipAddress: "{{address:cp-1}}", controlPlane: true }
      - { hostname: cp-2, ipAddress: "{{address:cp-2}}", controlPlane: true }
      - { hostname: cp-3, ipAddress: "{{address:cp-3}}", controlPlane: true }
      - { hostname: w-1, ipAddress: "{{address:w-1}}" }
      - { hostname: w-2, ipAddress: "{{address:w-2}}" }
      - { hostname: w-3, ipAddress: "{{address:w-3}}" }
    controlPlane:
      schematic: &schematic
        customization:
          systemExtensions:
            officialExtensions: [siderolabs/iscsi-tools, siderolabs/util-linux-tools]
    worker:
      schematic: *schematic

config:
  inventory: { talconfig: talconfig.yaml }
  timeouts: { settle: 1s }
