/** What a Kubernetes minor no longer accepts. */
export interface Removals {
  featureGates?: string[];
  /** By component. */
  flags?: Record<string, string[]>;
  admissionPlugins?: string[];
  /** As `group/version/plural`. */
  apis?: string[];
}

const words = (text: string): string[] => text.trim().split(/\s+/);

/**
 * By the minor that removes them. These are the ones on which talosctl refuses an upgrade, as siderolabs/go-kubernetes
 * lists them. Upstream calls its lists for 1.37 and 1.38 provisional.
 */
export const REMOVALS: Record<string, Removals> = {
  "1.29": { apis: ["networking.k8s.io/v1alpha1/clustercidrs"] },
  "1.30": {
    featureGates: words(`
      ExpandedDNSConfig ExperimentalHostUserNamespaceDefaultingGate IPTablesOwnershipCleanup KubeletPodResources
      KubeletPodResourcesGetAllocatable MinimizeIPTablesRestore ProxyTerminatingEndpoints RemoveSelfLink`),
    admissionPlugins: ["SecurityContextDeny"],
  },
  "1.31": {
    featureGates: words(`
      APIPriorityAndFairness CSINodeExpandSecret ConsistentHTTPGetHandlers DefaultHostNetworkHostPortsInPodTemplates
      ServiceNodePortStaticSubrange SkipReadOnlyValidationGCE`),
    flags: {
      kubelet: words("iptables-drop-bit iptables-masquerade-bit keep-terminated-pod-volumes"),
      "kube-controller-manager": words(`
        horizontal-pod-autoscaler-downscale-delay horizontal-pod-autoscaler-upscale-delay
        volume-host-allow-local-loopback volume-host-cidr-denylist`),
    },
  },
  "1.32": {
    featureGates: words(`
      AllowServiceLBStatusOnNonLB CloudDualStackNodeIPs DRAControlPlaneController HPAContainerMetrics KMSv2 KMSv2KDF
      LegacyServiceAccountTokenCleanUp MinDomainsInPodTopologySpread NewVolumeManagerReconstruction
      NodeOutOfServiceVolumeDetach ServerSideApply ServerSideFieldValidation StableLoadBalancerNodeSet
      ValidatingAdmissionPolicy ZeroLimitedNominalConcurrencyShares`),
    apis: ["resource.k8s.io/v1alpha3/podschedulingcontexts"],
  },
  "1.33": {
    featureGates: words(`
      AppArmor AppArmorFields CPUManager DisableCloudProviders DisableKubeletCloudCredentialProviders
      JobPodFailurePolicy KubeProxyDrainingTerminatingNodes PDBUnhealthyPodEvictionPolicy
      PersistentVolumeLastPhaseTransitionTime VolumeCapacityPriority`),
    flags: { "kube-apiserver": ["cloud-config"] },
  },
  "1.34": {
    featureGates: words("DevicePluginCDIDevices LegacySidecarContainers PodDisruptionConditions"),
    flags: { kubelet: ["cloud-config"] },
  },
  "1.35": {
    featureGates: words("SizeMemoryBackedVolumes UserNamespacesHostNetworkSupport"),
    flags: { kubelet: ["pod-infra-container-image"] },
  },
  "1.36": {
    featureGates: words(`
      CSIMigrationPortworx HonorPVReclaimPolicy InTreePluginPortworxUnregister WatchFromStorageWithoutResourceVersion`),
  },
  "1.37": {
    featureGates: words(`
      AnyVolumeDataSource DeclarativeValidationTakeover GangScheduling PreventStaticPodAPIReferences
      WorkloadAwarePreemption`),
    flags: {
      kubelet: words(`
        application-metrics-count-limit boot-id-file container-hints containerd containerd-namespace enable-load-reader
        event-storage-age-limit event-storage-event-limit global-housekeeping-interval log-cadvisor-usage
        machine-id-file storage-driver-buffer-duration storage-driver-db storage-driver-host storage-driver-password
        storage-driver-secure storage-driver-table storage-driver-user`),
    },
    apis: ["scheduling.k8s.io/v1alpha2/podgroups", "scheduling.k8s.io/v1alpha2/workloads"],
  },
  "1.38": {
    featureGates: words(`
      AggregatedDiscoveryRemoveBetaType AllowOverwriteTerminationGracePeriodSeconds CRDValidationRatcheting
      CustomResourceFieldSelectors DynamicResourceAllocation ExecProbeTimeout KubeletTracing
      MatchLabelKeysInPodAffinity NodeSwap PodGroupPreemptionPolicy PodSchedulingReadiness
      RecoverVolumeExpansionFailure SeparateTaintEvictionController ServiceAccountTokenPodNodeInfo
      SupplementalGroupsPolicy SystemdWatchdog WinDSR WinOverlay WindowsHostNetwork`),
  },
};
