resources: [../base]
patches:
  - path: patches/patch.yaml
