# What AWS's ENA best-practices guide suggests for a heavy receive load. Measure with your own traffic.
interfaces:
  - match: {driver: ena}
    # For RX drops in bursts. `plan` gives the interface's limit if this is past it.
    rings: {rx: 4096}
    # For a high interrupt load.
    coalesce: {adaptive-rx: true}
    # For more CPUs than queues. The guide also keeps off the siblings of the cores that take
    # the interrupts, which needs a list for your instance type.
    rps: {cpus: local}
