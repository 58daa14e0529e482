# The config under which the state files beside it were written.
publish: true
interfaces:
  - match: {name: ens5}
    mtu: 3498
    queues: {rx: 4, tx: 4}
    program: {object: /run/lab/count.o}
hooks:
  - {name: early, run: 'true'}
  - {name: steer, when: eachLink, run: 'echo $PREJOIN_EVENT >>/run/lab/events'}
  - {name: late, when: afterKubelet, once: true, run: 'true'}
