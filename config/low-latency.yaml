# What AWS's ENA best-practices guide suggests for the lowest latency, at the cost of more interrupts.
# Measure with your own traffic. `irq` is left out, since the guide keeps irqbalance running.
interfaces:
  - match: {driver: ena}
    coalesce: {adaptive-rx: false, rx-usecs: 0, tx-usecs: 0}
hooks:
  - name: busy-poll
    command: [sysctl, -w, net.core.busy_read=70, net.core.busy_poll=70]
