apiVersion: eksctl.io/v1alpha5
kind: ClusterConfig
metadata:
  name: orchard
  region: eu-west-3

managedNodeGroups:
  # The nodes of the load balancers.
  - name: workers
    amiFamily: AmazonLinux2023
    instanceType: m5n.xlarge
    preBootstrapCommands:
      - echo "a script of the user's own" >/etc/motd

  - name: system
    instanceType: m7g.medium
