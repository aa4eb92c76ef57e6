# A cluster's kubelet-config that goes against each of the hardened recipe's settings.
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
maxPods: 77 # shows that the node has read this
cgroupDriver: systemd
authentication:
  anonymous: {enabled: true}
  webhook: {enabled: false}
authorization: {mode: AlwaysAllow}
readOnlyPort: 10255
streamingConnectionIdleTimeout: 100h
makeIPTablesUtilChains: false
eventRecordQPS: 1
rotateCertificates: false
featureGates: {RotateKubeletServerCertificate: false}
tlsMinVersion: VersionTLS10
tlsCipherSuites: [TLS_ECDHE_RSA_WITH_AES_128_CBC_SHA, TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256]
podPidsLimit: -1
seccompDefault: false
protectKernelDefaults: false
