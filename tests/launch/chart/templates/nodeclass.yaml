apiVersion: karpenter.k8s.aws/v1
kind: EC2NodeClass
metadata:
  name: {{ .Release.Name }}
spec:
  userData: {{ .Files.Get "user-data.txt" | toJson }}
  role: node
  amiSelectorTerms:
    - alias: al2023@latest
  subnetSelectorTerms:
    - tags: {karpenter.sh/discovery: orchard}
  securityGroupSelectorTerms:
    - tags: {karpenter.sh/discovery: orchard}
