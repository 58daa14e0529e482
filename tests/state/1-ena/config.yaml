# Each kind of setting, for the upgrade from the previous release in the VM.
interfaces:
  - match: {driver: ena}
    xdp: native
    rings: {rx: 4096, tx: 512}
    coalesce: {adaptive-rx: false, tx-usecs: 32}
    offloads: {gro: false}
    txQueueLength: 10000
    irq: {cpus: 2-3}
    rps: {cpus: local}
    xps: {cpus: 0-1}
hooks:
  - {name: late, when: afterKubelet, once: true, run: 'true'}
