#cloud-config
write_files:
  - {path: /opt/cni/bin/note, content: "multus --multus-kubeconfig-dir=/x # with no node-ip or cloud-provider"}
  - path: /root/join.sh
    permissions: "0755"
    content: |
      #!/bin/sh
      $JOIN
runcmd: [/root/join.sh]
