# Every key, each in its usual spelling.
version: 1
onFailure: taint
publish: true
timeout: 2m
repair: all
interfaces:
  - match: {driver: ena, name: "ens*", mac: "02:00:00:00:00:0a", role: primary}
    xdp: frags
    prove: [tx, af-xdp]
    program: {object: /opt/lb/lb.o, name: lb, sha256: e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855}
    mtu: 3498
    queues: {combined: half}
    rings: {rx: max, tx: 1024}
    offloads: {gro: true, tx-checksum-ipv4: false}
    txQueueLength: 10000
    coalesce: {adaptive-rx: true, tx-usecs: 64}
    irq: {cpus: 2-7}
    rps: {cpus: local}
    rss: {queues: 0-1, key: 6d5a6d5a6d5a6d5a6d5a6d5a6d5a6d5a6d5a6d5a6d5a6d5a6d5a6d5a6d5a6d5a6d5a6d5a6d5a6d5a, fields: {udp4: sdfn}}
    napi: {deferHardIrqs: 2, groFlushTimeout: 200us, threaded: false}
    sysctl: {ipv4.rp_filter: 0, ipv6.keep_addr_on_down: "-1"}
    xps: {cpus: "0-3,8"}
    required: false
  - match: {driver: veth, instanceType: ["c5.*", m5n.xlarge]}
    mtu: max
    rps: {cpus: all}
    rss: {queues: all}
    queues: {rx: 2, tx: max}
hooks:
  - name: first
    run: |
      if [ "$PREJOIN_READY" = true ]; then
        echo "<ready> & set"
      fi
    timeout: 1500ms
    retries: 2
    required: false
    once: true
  - name: second
    when: afterKubelet
    command: [sysctl, -w, net.core.busy_read=70]
  - name: third
    when: eachLink
    run: echo "$PREJOIN_INTERFACE"
