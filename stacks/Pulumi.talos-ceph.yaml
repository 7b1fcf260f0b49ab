# yaml-language-server: $schema=config.schema.json
# Talos with Rook Ceph. Copy this beside Pulumi.yaml as Pulumi.STACK.yaml.
config:
  # With no inventory the nodes are the cluster's own, and each keeps its schematic.
  paceline:version: v1.13.9

  # Name the contexts if you have several clusters. By default those that kubectl and talosctl would use.
  # paceline:kubeconfig: { context: admin@home }
  # paceline:talosconfig: { context: home }

  paceline:gates:
    ceph:
      # Warnings that you live with, by their codes in `ceph health detail`. Any other holds up the roll.
      tolerate: [RECENT_CRASH, BLUESTORE_SLOW_OP_ALERT]

  # Two nodes in a run. The next `pulumi up` takes the next two.
  paceline:maxNodes: 2

  paceline:timeouts:
    # For placement groups to become clean after each node.
    recover: 1h

  # Silence the alerts that a reboot causes, for one node at a time.
  # paceline:monitoring:
  #   alertmanager: { service: "monitoring/alertmanager-operated:9093" }
