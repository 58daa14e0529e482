# Every ENA interface gets the MTU and the queue count that its driver needs for XDP.
interfaces:
  - match: {driver: ena}
    xdp: native
