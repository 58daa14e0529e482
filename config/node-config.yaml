# The same as a NodeConfig. nodeadm merges it with the one that names the cluster.
apiVersion: node.eks.aws/v1alpha1
kind: NodeConfig
metadata:
  annotations:
    prejoin/config: |
      interfaces:
        - match: {driver: ena}
          xdp: native
