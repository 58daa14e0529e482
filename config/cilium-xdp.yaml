# For Cilium with loadBalancer.acceleration=native. It attaches to every interface, later ones too.
# Leave the Helm value MTU unset, or set it to 3498.
onFailure: block
interfaces:
  - match: {driver: ena}
    xdp: native
    mtu: 3498
