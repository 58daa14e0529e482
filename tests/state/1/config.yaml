# The config under which the state files beside it were written.
interfaces:
  - match: {name: ens5}
    xdp: native
    mtu: 3498
    queues: {rx: 4, tx: 4}
    offloads: {gro: true}
    rps: {cpus: 0}
hooks:
  - {name: late, when: afterKubelet, once: true, run: 'true'}
