# yaml-language-server: $schema=config.schema.json
# Flatcar with kubeadm, reached by your own ssh. Copy this beside Pulumi.yaml as Pulumi.STACK.yaml.
config:
  # YAML or INI. It gives each node's address and SSH user. Paths are relative to the project's folder.
  paceline:inventory:
    ansible: ansible/inventory.yaml

  paceline:version: 4593.2.5

  paceline:timeouts:
    # Flatcar downloads the release after the drain, within this time.
    boot: 30m

  # Start a node only on Saturdays from 02:00 to 06:00. Outside the window the roll pauses.
  paceline:windows:
    - { start: "0 2 * * 6", duration: 4h, timezone: Europe/Paris }
