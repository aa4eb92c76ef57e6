extends: writable.yaml
drop: formats
name: sealed
disk: {mode: sealed}
secureBoot: {key: secure-boot.key, cert: secure-boot.crt}
features:
  extra:
    images: [registry.test/kept:1]
    files: [{path: /etc/extra, content: "extra\n"}]
