# The keys of a NodeConfig, after nodeadm's api/v1alpha1/nodeconfig_types.go.
# '*' stands for any key. nodeadm drops a key that is not listed, except where there is `(others)`: that mapping goes to
# kubelet, and only the keys that user data commonly sets are listed.
apiVersion: text
kind: text
metadata:
  name: text
  namespace: text
  annotations: {'*': text}
  labels: {'*': text}
  creationTimestamp: any
  generateName: text
  generation: number
  resourceVersion: text
  uid: text
spec:
  cluster:
    name: text
    apiServerEndpoint: text
    certificateAuthority: base64
    cidr: text
    enableOutpost: bool
    id: text
  containerd:
    config: text
    baseRuntimeSpec: {'*': any}
  instance:
    localStorage:
      strategy: text
      mountPath: text
      disabledMounts: [text]
    environment: {'*': {'*': text}}
    network:
      nameservers: [text]
      domains: [text]
  kubelet:
    config:
      allowedUnsafeSysctls: [text]
      cgroupsPerQOS: bool
      clusterDNS: [text]
      clusterDomain: text
      containerLogMaxFiles: number
      containerLogMaxSize: text
      cpuCFSQuota: bool
      cpuCFSQuotaPeriod: text
      cpuManagerPolicy: text
      cpuManagerPolicyOptions: {'*': text}
      cpuManagerReconcilePeriod: text
      enforceNodeAllocatable: [text]
      eventBurst: number
      eventRecordQPS: number
      evictionHard: {'*': text}
      evictionMaxPodGracePeriod: number
      evictionMinimumReclaim: {'*': text}
      evictionPressureTransitionPeriod: text
      evictionSoft: {'*': text}
      evictionSoftGracePeriod: {'*': text}
      failSwapOn: bool
      featureGates: {'*': bool}
      hairpinMode: text
      healthzPort: number
      imageGCHighThresholdPercent: number
      imageGCLowThresholdPercent: number
      imageMaximumGCAge: text
      imageMinimumGCAge: text
      kubeAPIBurst: number
      kubeAPIQPS: number
      kubeReserved: {'*': text}
      kubeReservedCgroup: text
      logging:
        format: text
        verbosity: number
        (others): any
      maxParallelImagePulls: number
      maxPods: number
      memoryManagerPolicy: text
      memorySwap:
        swapBehavior: text
        (others): any
      nodeStatusMaxImages: number
      nodeStatusUpdateFrequency: text
      oomScoreAdj: number
      podPidsLimit: number
      podsPerCore: number
      protectKernelDefaults: bool
      readOnlyPort: number
      registerWithTaints: [{'*': text}]
      registryBurst: number
      registryPullQPS: number
      reservedMemory: [{'*': any}]
      reservedSystemCPUs: text
      runtimeRequestTimeout: text
      serializeImagePulls: bool
      serverTLSBootstrap: bool
      shutdownGracePeriod: text
      shutdownGracePeriodByPodPriority: [{'*': number}]
      shutdownGracePeriodCriticalPods: text
      streamingConnectionIdleTimeout: text
      systemReserved: {'*': text}
      systemReservedCgroup: text
      topologyManagerPolicy: text
      topologyManagerPolicyOptions: {'*': text}
      topologyManagerScope: text
      (others): any
    flags: [text]
    maxPodsExpression: text
  featureGates:
    InstanceIdNodeName: bool
    FastImagePull: bool
  prejoin: any # Ours, which nodeadm drops.
status: any
