# The values that AWS's check-ena-express-settings.sh asks for. ENA Express itself is turned on in EC2.
# Give the CNI the same MTU: AWS_VPC_ENI_MTU=8900.
interfaces:
  - match: {driver: ena}
    mtu: 8900
    # AWS advises 1024 for TX, which an interface with large LLQ headers may not offer.
    rings: {rx: 8192, tx: max}
hooks:
  - name: no-byte-queue-limits
    when: eachLink
    run: |
      for queue in "/sys/class/net/$PREJOIN_INTERFACE"/queues/tx-*; do
        echo max >"$queue/byte_queue_limits/limit_min"
      done
  # These two are settings of the whole machine.
  - name: tcp
    command: [sysctl, -w, net.ipv4.tcp_limit_output_bytes=1048576, net.ipv4.tcp_autocorking=0]
