apiVersion: karpenter.sh/v1
kind: NodePool
metadata:
  name: workers
spec:
  template:
    spec:
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: workers}
      requirements:
        - key: node.kubernetes.io/instance-type
          operator: In
          values: [m5n.xlarge, c6in.8xlarge]
