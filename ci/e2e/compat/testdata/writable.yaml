# Every release in the table builds this recipe, so it uses only what the oldest has.
extends: stock:worker
name: node
base:
  packages: [jq]
  kernelArgs: [transparent_hugepage=madvise]
kubernetes: {version: 1.34.3}
images: [registry.test/layered:1]
files:
  - {path: /etc/motd, content: "first\n"}
  - {path: /opt/site, from: site}
run:
  - {script: "useradd --uid 1234 app", needs: [base]}
formats: [raw, qcow2, bundle]
