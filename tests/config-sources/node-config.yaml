apiVersion: node.eks.aws/v1alpha1
kind: NodeConfig
metadata:
  annotations:
    prejoin/config: |
      interfaces:
        - match: {name: ens5}
          xdp: native
          mtu: 3498
          queues: {rx: half, tx: half}
spec:
  cluster:
    apiServerEndpoint: https://alder.eks.example.com
    certificateAuthority: Y2VydGlmaWNhdGU=
    cidr: 172.20.0.0/16
    name: alder
