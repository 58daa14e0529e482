# The values that AWS's check-ena-express-settings.sh asks for. ENA Express itself is turned on in EC2.
interfaces:
  - match: {driver: ena}
    mtu: 8900
    # AWS asks for at least 8192 and 1024, or the maximum where that is less.
    rings: {rx: max, tx: max}
hooks:
  - name: no-byte-queue-limits
    when: eachLink
    run: |
      for queue in "/sys/class/net/$PREJOIN_INTERFACE"/queues/tx-*; do
        echo max >"$queue/byte_queue_limits/limit_min"
      done
  # These are settings of the whole machine. The buffers are for paths between zones; see the script's --low-rtt.
  - name: tcp
    run: |
      sysctl -w net.ipv4.tcp_limit_output_bytes=4194304 net.ipv4.tcp_autocorking=0
      sysctl -w net.ipv4.tcp_rmem='4096 131072 8388608' net.ipv4.tcp_wmem='4096 16384 8388608'
      sysctl -w net.core.{r,w}mem_default=4194304 net.core.{r,w}mem_max=8388608
      sysctl -w net.ipv4.tcp_congestion_control=cubic
      echo 0 >/sys/module/tcp_cubic/parameters/hystart_detect
