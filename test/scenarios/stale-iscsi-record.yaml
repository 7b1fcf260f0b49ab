# Each worker holds an iSCSI record that Talos 1.13.7 wrote, for a volume that has long gone. Talos 1.13.8 cannot read
# it, so no volume attaches there. Trying leaves a record that 1.13.7 cannot read, so a rollback does not help.
nodes:
  - name: cp-1
    role: controlplane
    version: v1.13.8
    taints: [{ key: node-role.kubernetes.io/control-plane, effect: NoSchedule }]
  - name: w-1
    role: worker
    version: v1.13.7
    files: &stale
      /var/lib/iscsi/nodes/iqn.2019-10.io.longhorn:old/127.0.0.1,3260,1/default: |
        # BEGIN RECORD 2.1.11
        node.name = iqn.2019-10.io.longhorn:old
        node.tpgt = 1
        node.startup = manual
        node.session.conn_reopen_log_freq = 1
        node.conn[0].address = 127.0.0.1
        node.conn[0].port = 3260
        # END RECORD
  - { name: w-2, role: worker, version: v1.13.7, files: *stale }
longhorn:
  volumes:
    - { name: db, replicas: [w-1, w-2], attachedTo: w-1 }
config: { version: v1.13.8 }
