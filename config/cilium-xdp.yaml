# For Cilium with loadBalancer.acceleration=native. It attaches to every interface, later ones too.
# Give Cilium the same MTU: the Helm value MTU=3498.
onFailure: block
interfaces:
  - match: {driver: ena}
    xdp: native
    mtu: 3498
