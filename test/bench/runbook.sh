#!/bin/sh
# The baseline: a roll as operators script it by hand.
# usage: runbook.sh IMAGE NODE=ADDRESS...
set -eu

image=$1
shift

step() {
  echo "step $(date +%s%3N) $*"
}

storage_is_healthy() {
  states=$(kubectl -n longhorn-system get volumes.longhorn.io \
    -o 'jsonpath={range .items[*]}{.status.robustness}{"\n"}{end}') || return 1
  [ "$(echo "$states" | sort -u)" = healthy ]
}

for entry in "$@"; do
  node=${entry%=*}
  step kubectl drain
  kubectl drain "$node" --ignore-daemonsets --delete-emptydir-data --timeout=2m
  step talosctl upgrade
  talosctl --nodes "${entry#*=}" upgrade --image "$image" --timeout 2m
  step kubectl wait
  kubectl wait --for=condition=Ready "node/$node" --timeout=2m
  step kubectl uncordon
  kubectl uncordon "$node"
  step storage check
  checks=0
  until storage_is_healthy; do
    [ $((checks += 1)) -le 24 ] || { echo "Storage has not healed after $node." >&2; exit 1; }
    sleep 5
  done
done
