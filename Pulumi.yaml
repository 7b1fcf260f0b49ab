name: paceline
description: Upgrade the nodes of a Kubernetes cluster one at a time
runtime:
  name: nodejs
  options:
    typescript: false
main: stacks/main.js
