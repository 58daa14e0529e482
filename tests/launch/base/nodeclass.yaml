# The nodes of the load balancers.
apiVersion: karpenter.k8s.aws/v1
kind: EC2NodeClass
metadata:
  name: workers
spec:
  role: "node-${CLUSTER_NAME}" # envsubst fills this in
  amiSelectorTerms:
    - alias: al2023@latest
  userData: |
    #!/bin/bash
    echo "a script of the user's own" >/etc/motd

  subnetSelectorTerms:
    - tags: {karpenter.sh/discovery: orchard}
  securityGroupSelectorTerms:
    - tags: {karpenter.sh/discovery: orchard}
