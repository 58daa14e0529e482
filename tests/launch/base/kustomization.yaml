resources: [nodeclass.yaml]
