# Each worker holds one replica of every volume, and a rebuild takes longer than an upgrade.
# A roll that moves on as soon as a node is Ready loses the volumes.
nodes:
  - {
      name: cp-1,
      role: controlplane,
      version: v1.13.9,
      taints: &dedicated [{ key: node-role.kubernetes.io/control-plane, effect: NoSchedule }],
    }
  - { name: w-1, role: worker, version: v1.13.7 }
  - { name: w-2, role: worker, version: v1.13.7 }
longhorn:
  volumes:
    - { name: db, replicas: [w-1, w-2], attachedTo: w-1 }
    - { name: media, replicas: [w-1, w-2], attachedTo: w-2 }
timing: { rebuild: 8s }
config: { version: v1.13.9 }
