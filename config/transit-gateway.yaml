# A transit gateway carries packets of up to 8500 bytes. Only the MTU changes, so no queue restarts.
# Give the VPC CNI the same: AWS_VPC_ENI_MTU=8500.
interfaces:
  - match: {driver: ena}
    mtu: 8500
