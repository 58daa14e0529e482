# For an AF_XDP application that busy-polls queue 0 and takes UDP port 9000. The kernel keeps the other queues.
onFailure: taint
interfaces:
  - match: {driver: ena}
    xdp: native
    prove: [af-xdp]
    mtu: 3498
    queues: {combined: 2}
    rss: {queues: 1}
    # The values that DPDK advises for busy polling over AF_XDP.
    napi: {deferHardIrqs: 2, groFlushTimeout: 200us}
hooks:
  # Flow steering needs Nitro v5 or later. Elsewhere this hook only warns, and queue 0 gets nothing: remove `rss` there,
  # and bind a socket to each queue.
  - name: steer
    when: eachLink
    required: false
    # Rules outlast a restart of the queues, and all interfaces share one table, so this takes the first free slot.
    # ethtool can exit 0 when a rule is refused, so the rule is read back.
    run: |
      slots() { ethtool -n "$PREJOIN_INTERFACE" | awk '/^Filter:/ {print $2}'; }
      old=$(slots)
      for slot in $old; do ethtool -N "$PREJOIN_INTERFACE" delete "$slot"; done
      for slot in {0..31}; do
        ethtool -N "$PREJOIN_INTERFACE" flow-type udp4 dst-port 9000 action 0 loc "$slot" || continue
        [ "$(slots)" != "$slot" ] || exit 0
      done
      exit 1
