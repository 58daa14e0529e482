# For an AF_XDP application that busy-polls queue 0 and takes UDP port 9000. The kernel keeps the other queues.
# Give the CNI the same MTU: AWS_VPC_ENI_MTU=3498.
onFailure: taint
publish: true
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
  # Flow steering needs AWS's driver 2.13.0 or later, on Nitro v5 or later. Elsewhere this hook fails.
  - name: steer
    when: eachLink
    run: ethtool -N "$PREJOIN_INTERFACE" flow-type udp4 dst-port 9000 action 0 loc 0
