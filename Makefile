# See docs/testing.md.

# The slow tests run the stock recipes' Kubernetes. The quick ones and the demo run one that installs ready-made.
# ci/internal/harness names both too.
KUBERNETES       := 1.37.3
QUICK_KUBERNETES := 1.34.3
ETCD             := 3.7.0
COREDNS          := 1.14.6
QUICK_COREDNS    := 1.8.4
CONTAINERD       := 2.3.9
RUNC             := 1.5.4
CNI_PLUGINS      := 1.10.0
CRICTL           := 1.37.0
ECR_PROVIDER     := 1.37.1
FLANNEL          := 0.27.4
FLANNEL_CNI      := 0.9.1
GOLANGCI_LINT    := 2.12.2
ACTIONLINT       := 1.7.12
MOTO             := 5.1.22
AZURITE          := 3.35.0
FAKE_GCS         := 1.56.1
PACKER           := 1.15.1
PACKER_SDC       := 0.6.10
TRIVY            := 0.70.0
COSIGN           := 3.0.4
GOVULNCHECK      := 1.10.0
VULNDB           := 0.0.0-20261105234957-e22db6528018

# With micromamba, set-up needs only package registries, and builds from Go modules what conda-forge lacks.
export TOOL_SOURCE := $(if $(shell command -v micromamba),registries,upstream)
# containerd 2.3.9 needs a module that not every Go proxy serves, so there the patch release before it stands in.
TESTED_CONTAINERD := $(if $(filter upstream,$(TOOL_SOURCE)),$(CONTAINERD),2.3.8)

QEMU_amd64 := qemu-system-x86 ovmf
QEMU_arm64 := qemu-system-arm qemu-efi-aarch64
PACKAGES := $(QEMU_$(shell go env GOARCH)) qemu-utils gdisk dosfstools mtools e2fsprogs uidmap \
	etcd-server docker-registry iproute2 iptables nftables conntrack attr acl xz-utils zstd cpio gnupg genisoimage binutils \
	bash-completion zsh fish mtree-netbsd zip unzip libarchive-tools bzip2 p7zip-full git \
	gcc libc6-dev libseccomp-dev pkg-config busybox-static ca-certificates curl sudo openssh-client fdisk openssl sbsigntool cryptsetup-bin systemd python3-jinja2
# An amd64 host also builds and boots arm64 images. Never add qemu-user, which registers handlers for the whole machine.
CROSS := $(filter amd64,$(shell go env GOHOSTARCH))
SLOW_PACKAGES := $(if $(CROSS),$(QEMU_arm64) gcc-aarch64-linux-gnu libc6-dev-arm64-cross) \
	apt-utils mmdebstrap pigz dnsmasq-base netcat-openbsd procps skopeo nfs-ganesha nfs-ganesha-mem time python3-cryptography python3-debian python3-importlib-resources python3-pkg-resources $(if $(shell command -v npm),,npm)

TOOLS  := .tools
MIRROR := $(TOOLS)/mirror
LINT_DIR       := $(TOOLS)/golangci-lint-$(GOLANGCI_LINT)
ACTIONLINT_DIR := $(TOOLS)/actionlint-$(ACTIONLINT)
KUBE_DIR       := $(TOOLS)/kubernetes-$(KUBERNETES)
QUICK_KUBE_DIR := $(TOOLS)/kubernetes-$(QUICK_KUBERNETES)
ETCD_DIR       := $(TOOLS)/etcd-$(ETCD)
CRICTL_DIR     := $(TOOLS)/crictl-$(CRICTL)
CONTAINERD_DIR := $(TOOLS)/containerd-$(TESTED_CONTAINERD)
RUNC_DIR       := $(TOOLS)/runc-$(RUNC)
CNI_DIR        := $(TOOLS)/cni-plugins-$(CNI_PLUGINS)
PACKER_DIR     := $(TOOLS)/packer-$(PACKER)
PACKER_SDC_DIR := $(TOOLS)/packer-sdc-$(PACKER_SDC)
EMULATOR_DIRS  := $(TOOLS)/moto-$(MOTO) $(TOOLS)/azurite-$(AZURITE) $(TOOLS)/fake-gcs-server-$(FAKE_GCS)
TRIVY_DIR      := $(TOOLS)/trivy-$(TRIVY)
COSIGN_DIR     := $(TOOLS)/cosign-$(COSIGN)
FIRMWARE_DIR   := $(TOOLS)/virt-firmware-trixie
# For the tests of scan: Go's scanner, and the records of its database.
GOVULNCHECK_DIR := $(TOOLS)/govulncheck-$(GOVULNCHECK)
VULNDB_DIR      := $(TOOLS)/vulndb-$(VULNDB)
# For ci/e2e/eks. The stock recipe eks names the provider's version too.
ECR_PROVIDER_DIR := $(TOOLS)/ecr-credential-provider-$(ECR_PROVIDER)
EKS_JUDGES_DIR   := $(TOOLS)/eksjudges
# For ci/e2e/clusterapi.
CLUSTERAPI_DIR := $(TOOLS)/clusterapi
# For ci/e2e/kubevirt.
KUBEVIRT_API_DIR := $(TOOLS)/kubevirtapi
# For ci/e2e/formats.
VSPHERE_IMPORT_DIR := $(TOOLS)/vsphereimport
INSPECTOR_DIR      := $(TOOLS)/oslo-utils-trixie
# For ci/e2e/conformance.
CRITEST_DIR     := $(TOOLS)/critest-$(CRICTL)
KUBE_TEST_DIR   := $(TOOLS)/kubernetes-test-$(KUBERNETES)
FLANNEL_DIR     := $(TOOLS)/flannel-$(FLANNEL)
FLANNEL_CNI_DIR := $(TOOLS)/flannel-cni-$(FLANNEL_CNI)
BUSYBOX_DIR     := $(TOOLS)/busybox-trixie
NGINX_DIR       := $(TOOLS)/nginx-trixie
# For ci/e2e/arm64. ARM_ROOT_DIR has the packages of the host's release for arm64.
ARM_TOOLS    := $(TOOLS)/arm64
ARM_ROOT_DIR := $(ARM_TOOLS)/root-$(shell sed -n 's/^VERSION_CODENAME=//p' /etc/os-release 2>/dev/null)
for_arm64     = $(1:$(TOOLS)/%=$(ARM_TOOLS)/%)
# Upstream's images bring their own CoreDNS and etcd.
ifneq ($(TOOL_SOURCE),upstream)
ARM_COREDNS_DIR   := $(ARM_TOOLS)/coredns-slim-$(COREDNS)
ARM_ETCD_DIR      := $(call for_arm64,$(ETCD_DIR))
COREDNS_DIR       := $(TOOLS)/coredns-$(COREDNS)
QUICK_COREDNS_DIR := $(TOOLS)/coredns-$(QUICK_COREDNS)
endif
ARM_MIRROR     := $(if $(CROSS),$(TOOLS)/mirror-arm64.done)
MIRROR_SOURCES := $(wildcard ci/tools/mirror/*.go ci/tools/mirror/pause/*.go)

# With the same settings everywhere, every step shares one set of compiled packages.
export CGO_ENABLED := 0
export GOFLAGS     := $(shell go env GOFLAGS) -trimpath
# Debian leaves e2fsck, sgdisk and their like off an ordinary user's PATH.
export PATH := $(PATH):/usr/sbin:/sbin

.PHONY: bench build build-arm64 dist generate demo test test-all lint macos workflows unit race e2e setup setup-all packages slow-packages clean
.NOTPARALLEL:

# The same as agentfile.CompilerFlag, which says why.
AGENT_FLAG := -gcflags=github.com/nodebake/nodebake/...=-l

build:
	go build -ldflags '-s -w' -o bin/ ./cmd/nodebake ./cmd/packer-plugin-nodebake
	go build -ldflags '-s -w' $(AGENT_FLAG) -o bin/ ./cmd/nodebake-agent

# The agent for arm64 images, which nodebake finds beside itself.
build-arm64:
	GOARCH=arm64 go build -ldflags '-s -w' $(AGENT_FLAG) -o bin/nodebake-agent-arm64 ./cmd/nodebake-agent

# See docs/reference/install.md. An empty VERSION means the commit's tag, else the number in internal/version.
VERSION   :=
PLATFORMS := linux/amd64,linux/arm64,darwin/amd64,darwin/arm64
DIST      := out/dist

dist:
	go run ./ci/tools/dist -version '$(VERSION)' -platforms '$(PLATFORMS)' -out '$(DIST)'

generate: $(PACKER_SDC_DIR)/installed
	go generate ./manifests ./internal/spec/... ./cmd/nodebake ./cmd/nodebake-agent
	PATH=$(abspath $(PACKER_SDC_DIR))/bin:$$PATH go generate ./cmd/packer-plugin-nodebake/...

demo: packages $(TOOLS)/mirror-demo.done build
	rm -rf out/demo && mkdir -p out/demo
	cd out/demo && ../../bin/nodebake init
	@echo "The demo uses Kubernetes $(QUICK_KUBERNETES) and Debian's container runtime, which install ready-made. Both are past their end of life."
	@echo "The recipe itself has Kubernetes $(KUBERNETES) and containerd $(CONTAINERD)."
	bin/nodebake build out/demo/nodebake.yaml -o out/demo --cache $(TOOLS)/cache --mirror $(MIRROR) --mirror-only \
		--set kubernetes.version=$(QUICK_KUBERNETES) --set containerd.version=distro --set runc.version=distro --set cni.version=distro
	bin/nodebake verify out/demo/worker.raw --boot

test: setup lint unit race e2e

test-all: setup-all macos workflows
	$(MAKE) test TAGS=slow TIMEOUT=240m RACE=./...
	$(MAKE) e2e TAGS=slow TIMEOUT=120m ROOT=sealed SUITES='$(AGENT_SUITES)'

TAGS    :=
TIMEOUT := 45m
SUITES  := ./ci/e2e/... ./ci/tools/dist
# These pass on both kinds of root.
AGENT_SUITES := $(addprefix ./ci/e2e/,clouds cluster clusterapi company eks features host network readahead storage userdata)
ROOT         := writable

# The linter's cache holds absolute paths, and gives false reports in another checkout.
lint: export GOLANGCI_LINT_CACHE := $(abspath $(TOOLS))/lint-cache$(CURDIR)
lint: $(LINT_DIR)/installed
	$(LINT_DIR)/bin/golangci-lint run --allow-parallel-runners ./...
	go vet -tags e2e,slow,bench ./...

# It compiles the clouds' SDKs a second time, which takes minutes.
macos:
	GOOS=darwin go vet ./...

# actionlint has shellcheck read the workflows' scripts.
workflows: $(ACTIONLINT_DIR)/installed
	@ci/tools/install-packages shellcheck
	$(ACTIONLINT_DIR)/bin/actionlint .github/workflows/*.yml docs/examples/github/*.yml

# lint has vetted the code. go test would vet every dependency again, as its flags differ.
GO_TEST := go test -vet=off -timeout $(TIMEOUT)

unit: setup
	$(GO_TEST) -tags '$(TAGS)' ./...

# The packages in which goroutines share state. test-all takes every package: the clouds' SDKs take minutes to compile again.
RACE := ./builder ./builder/internal/assemble ./builder/internal/output ./builder/publish/internal/job ./cmd/nodebake/internal/ui \
	./layers/internal/layer ./layers/internal/lock ./internal/agent ./internal/agent/platform ./internal/agent/watchdog \
	./internal/cache ./internal/fetch ./internal/build/mirror ./internal/build/oci

# The race detector needs cgo.
race: setup
	CGO_ENABLED=1 $(GO_TEST) -race $(RACE)

# Two of the quick suites boot guests, which use one core each, and a third builds beside them.
# The slow ones have guests with two cores, and run one at a time.
e2e: setup build $(if $(TAGS),build-arm64)
	NODEBAKE_TEST_ROOT=$(ROOT) $(GO_TEST) -tags 'e2e $(TAGS)' -p $(if $(TAGS),1,3) -count 1 -v $(SUITES)

CASES  := build,packages,cross,export,scale,size,sealed,scan,boot,lazy
ROUNDS := 3
SCALE  := 1

bench: setup slow-packages $(TOOLS)/mirror-all.done $(ARM_MIRROR) build build-arm64
	go test -tags bench -timeout 0 -count 1 -v ./ci/bench -cases '$(CASES)' -rounds $(ROUNDS) -scale $(SCALE)

setup: packages $(LINT_DIR)/installed $(PACKER_DIR)/installed $(TOOLS)/mirror.done

setup-all: setup slow-packages $(EMULATOR_DIRS:=/installed) $(FIRMWARE_DIR)/installed $(TRIVY_DIR)/installed $(TOOLS)/mirror-all.done \
	$(CRITEST_DIR)/installed $(TOOLS)/mirror-conformance.done $(EKS_JUDGES_DIR)/installed $(TOOLS)/mirror-eks.done $(CLUSTERAPI_DIR)/installed $(KUBEVIRT_API_DIR)/installed \
	$(VSPHERE_IMPORT_DIR)/installed $(INSPECTOR_DIR)/installed $(GOVULNCHECK_DIR)/installed $(VULNDB_DIR)/installed $(COSIGN_DIR)/installed $(ARM_MIRROR)

packages:
	@ci/tools/install-packages $(PACKAGES)

slow-packages:
	@ci/tools/install-packages $(SLOW_PACKAGES)

# Each tool's directory is NAME-VERSION.
$(TOOLS)/%/installed: version = $(lastword $(subst -, ,$*))
$(TOOLS)/%/installed:
	@ci/tools/install-tool $(notdir $(*:%-$(version)=%)) $(version) $(@D)

$(VULNDB_DIR)/installed:
	@ci/tools/install-tool vulndb $(VULNDB) $(@D)

# Each of these is a module of its own in ci/tools.
$(EKS_JUDGES_DIR)/installed: $(wildcard ci/tools/eksjudges/go.* ci/tools/eksjudges/*/*.go)
$(CLUSTERAPI_DIR)/installed: $(wildcard ci/tools/clusterapi/go.* ci/tools/clusterapi/*.go)
$(KUBEVIRT_API_DIR)/installed: $(wildcard ci/tools/kubevirtapi/go.* ci/tools/kubevirtapi/*.go)
$(VSPHERE_IMPORT_DIR)/installed: $(wildcard ci/tools/vsphereimport/go.* ci/tools/vsphereimport/*.go)
$(EKS_JUDGES_DIR)/installed $(CLUSTERAPI_DIR)/installed $(KUBEVIRT_API_DIR)/installed $(VSPHERE_IMPORT_DIR)/installed:
	go build -C ci/tools/$(notdir $(@D)) -ldflags '-s -w' -o $(abspath $(@D))/bin/ ./...
	@touch $@

# These need a C compiler.
$(RUNC_DIR)/installed $(FLANNEL_DIR)/installed: | packages

# conda-forge has only the older Kubernetes and CoreDNS.
$(KUBE_DIR)/installed $(COREDNS_DIR:=/installed): export FROM_MODULE := yes

# Private, so that what these depend on stays the host's.
$(ARM_TOOLS)/%/installed: private export GOARCH := arm64
$(ARM_TOOLS)/%/installed: private export FROM_MODULE := yes
$(call for_arm64,$(RUNC_DIR))/installed: private export CC := aarch64-linux-gnu-gcc
$(call for_arm64,$(RUNC_DIR))/installed: private export FOREIGN_ROOT := $(abspath $(ARM_ROOT_DIR))
$(call for_arm64,$(RUNC_DIR))/installed: | slow-packages $(ARM_ROOT_DIR)/installed

# A host that reaches Kubernetes' releases reaches its registry too, and needs no stand-ins.
ASSEMBLE := go run ./ci/tools/mirror -out $(MIRROR) $(if $(filter upstream,$(TOOL_SOURCE)),-upstream)

$(TOOLS)/mirror-demo.done: $(addsuffix /installed,$(QUICK_KUBE_DIR) $(QUICK_COREDNS_DIR) $(CRICTL_DIR)) $(MIRROR_SOURCES) | packages
	$(ASSEMBLE) -kubernetes $(QUICK_KUBE_DIR)/bin $(QUICK_COREDNS_DIR:%=-coredns %/bin) -crictl $(CRICTL_DIR)/bin
	@touch $@

$(TOOLS)/mirror.done: $(TOOLS)/mirror-demo.done $(addsuffix /installed,$(CONTAINERD_DIR) $(RUNC_DIR) $(CNI_DIR))
	$(ASSEMBLE) -test-images -containerd $(CONTAINERD_DIR)/bin -runc $(RUNC_DIR)/bin -cni $(CNI_DIR)/bin
	@touch $@

$(TOOLS)/mirror-all.done: $(addsuffix /installed,$(KUBE_DIR) $(ETCD_DIR) $(COREDNS_DIR)) $(MIRROR_SOURCES) | packages
	$(ASSEMBLE) -kubernetes $(KUBE_DIR)/bin -etcd $(ETCD_DIR)/bin/etcd $(COREDNS_DIR:%=-coredns %/bin)
	@touch $@

# Each image keeps its amd64 variant, and gains one for arm64.
$(TOOLS)/mirror-arm64.done: $(MIRROR_SOURCES) $(addsuffix /installed,$(KUBE_DIR) $(ARM_ROOT_DIR) $(ARM_COREDNS_DIR) $(ARM_ETCD_DIR) \
		$(call for_arm64,$(KUBE_DIR) $(CONTAINERD_DIR) $(RUNC_DIR) $(CNI_DIR) $(CRICTL_DIR))) | packages
	$(ASSEMBLE) -arch arm64 -root $(ARM_ROOT_DIR) -test-images -kubeadm $(KUBE_DIR)/bin/kubeadm $(ARM_COREDNS_DIR:%=-coredns %/bin) $(ARM_ETCD_DIR:%=-etcd %/bin/etcd) \
		$(call for_arm64,-kubernetes $(KUBE_DIR)/bin -containerd $(CONTAINERD_DIR)/bin -runc $(RUNC_DIR)/bin -cni $(CNI_DIR)/bin -crictl $(CRICTL_DIR)/bin)
	@touch $@

$(TOOLS)/mirror-conformance.done: $(addsuffix /installed,$(FLANNEL_DIR) $(FLANNEL_CNI_DIR) $(KUBE_TEST_DIR) $(BUSYBOX_DIR) $(NGINX_DIR)) $(MIRROR_SOURCES) | packages slow-packages
	$(ASSEMBLE) -flannel $(FLANNEL_DIR)/bin -flannel-cni $(FLANNEL_CNI_DIR)/bin -kubernetes-test $(KUBE_TEST_DIR)/bin \
		-busybox $(BUSYBOX_DIR)/bin/busybox -nginx $(NGINX_DIR)/usr/sbin/nginx
	@touch $@

$(TOOLS)/mirror-eks.done: $(ECR_PROVIDER_DIR)/installed $(MIRROR_SOURCES)
	$(ASSEMBLE) -ecr-provider $(ECR_PROVIDER_DIR)/bin
	@touch $@

clean:
	rm -rf bin out $(TOOLS)
