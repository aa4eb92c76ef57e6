#cloud-config
write_files:
  - path: /etc/cni/net.d/10-bridge.conflist
    content: |
      {"cniVersion": "1.0.0", "name": "pods", "plugins": [{"type": "bridge", "ipam": {"type": "host-local", "subnet": "10.244.0.0/24"}}]}
  - path: /run/kubeadm/join.yaml
    content: |
      apiVersion: kubeadm.k8s.io/v1beta4
      kind: JoinConfiguration
      nodeRegistration: {name: by-kubeadm}
      discovery:
        bootstrapToken: {apiServerEndpoint: "$ENDPOINT", token: $TOKEN, caCertHashes: ["$HASH"]}
runcmd:
  - kubeadm join --config /run/kubeadm/join.yaml
