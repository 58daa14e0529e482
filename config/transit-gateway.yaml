# A transit gateway carries packets of up to 8500 bytes. Only the MTU changes, so no queue restarts.
interfaces:
  - match: {driver: ena}
    mtu: 8500
