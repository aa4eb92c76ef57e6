## template: jinja
#cloud-config

write_files:
-   path: /etc/cni/net.d/10-bridge.conflist
    owner: root:root
    permissions: '0644'
    content: |
      {"cniVersion": "1.0.0", "name": "bridge", "plugins": [
        {"type": "bridge", "bridge": "cni0", "isGateway": true, "ipam": {"type": "host-local", "subnet": "10.244.0.0/24"}}]}
-   path: /etc/hosts
    append: true
    content: |
      192.0.2.1 appended.test
-   path: /etc/owned
    owner: capi:capi
    permissions: '0640'
    encoding: base64
    content: b3duZWQK
-   path: /run/kubeadm/kubeadm-join-config.yaml
    owner: root:root
    permissions: '0640'
    content: |
      ---
      apiVersion: kubeadm.k8s.io/v1beta4
      kind: JoinConfiguration
      discovery:
        bootstrapToken:
          apiServerEndpoint: $ENDPOINT
          caCertHashes:
          - $HASH
          token: $TOKEN
      nodeRegistration:
        name: 'capi-{{ ds.meta_data.local_hostname.split(".")[0] }}'
        kubeletExtraArgs:
        - name: node-labels
          value: address={{ ds.meta_data.local_ipv4 }}
-   path: /run/cluster-api/placeholder
    owner: root:root
    permissions: '0640'
    content: "This file makes the directory."
bootcmd:
  - "echo boot >>/var/lib/ran"
runcmd:
  - "echo pre >>/var/lib/ran"
  - "$BEFORE"
  - kubeadm join --config /run/kubeadm/kubeadm-join-config.yaml  && echo success > /run/cluster-api/bootstrap-success.complete
  - "echo post >>/var/lib/ran"
ntp:
  enabled: true
  servers:
    - 192.0.2.123
users:
  - name: capi
    sudo: ALL=(ALL) NOPASSWD:ALL
