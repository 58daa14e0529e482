interfaces:
  - match: {name: ens5}
    xdp: native
    mtu: 3498
    queues: {rx: half, tx: half}
