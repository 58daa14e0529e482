# The config under which release 0.1.0 wrote the files beside it, in the VM, on Linux 6.1's ena with 4 queues.
# "NAMESPACE", "INDEX" and KERNEL stand for the namespace's cookie, the index of ens5 and the kernel's release.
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
