package vm

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
)

// firmware is a UEFI build: its code, and the template of its variable store.
type firmware struct{ code, vars string }

// platform is what QEMU needs to run one architecture.
type platform struct {
	arch, qemu, machine, emulatedCPU string
	firmware                         firmware
	// extra are arguments that the firmware needs.
	extra []string
}

// findPlatform looks for QEMU and its firmware on the host.
func findPlatform(arch string, secureBoot bool) (platform, error) {
	p := platform{arch: cmp.Or(arch, runtime.GOARCH)}
	var packages string
	// Paths are below a share folder. In order: Debian and Ubuntu, Fedora, and
	// QEMU's own copy, which Homebrew installs.
	var candidates []firmware
	switch p.arch {
	case "amd64":
		p.qemu, p.machine, p.emulatedCPU = "qemu-system-x86_64", "q35", "max"
		packages = "qemu-system-x86 qemu-utils ovmf"
		candidates = []firmware{
			{"OVMF/OVMF_CODE_4M.fd", "OVMF/OVMF_VARS_4M.fd"},
			{"OVMF/OVMF_CODE.fd", "OVMF/OVMF_VARS.fd"},
			{"edk2/ovmf/OVMF_CODE.fd", "edk2/ovmf/OVMF_VARS.fd"},
			{"qemu/edk2-x86_64-code.fd", "qemu/edk2-i386-vars.fd"},
		}
		if secureBoot {
			// These builds keep their variables from the guest by system management mode.
			p.machine, p.extra = "q35,smm=on", []string{"-global", "driver=cfi.pflash01,property=secure,value=on"}
			candidates = []firmware{
				{"OVMF/OVMF_CODE_4M.secboot.fd", "OVMF/OVMF_VARS_4M.fd"},
				{"edk2/ovmf/OVMF_CODE.secboot.fd", "edk2/ovmf/OVMF_VARS.fd"},
				{"qemu/edk2-x86_64-secure-code.fd", "qemu/edk2-i386-vars.fd"},
			}
		}
	case "arm64":
		p.qemu, p.machine, p.emulatedCPU = "qemu-system-aarch64", "virt,gic-version=max", "cortex-a72"
		packages = "qemu-system-arm qemu-utils qemu-efi-aarch64"
		candidates = []firmware{
			{"AAVMF/AAVMF_CODE.fd", "AAVMF/AAVMF_VARS.fd"},
			{"edk2/aarch64/QEMU_EFI-pflash.raw", "edk2/aarch64/vars-template-pflash.raw"},
			{"qemu/edk2-aarch64-code.fd", "qemu/edk2-arm-vars.fd"},
		}
	default:
		return p, fmt.Errorf("cannot run a guest of architecture %q, only amd64 and arm64", p.arch)
	}
	advice := fmt.Sprintf("on Debian or Ubuntu run \"apt-get install %s\", on macOS \"brew install qemu\"", packages)

	path, err := exec.LookPath(p.qemu)
	if err != nil {
		return p, fmt.Errorf("%s is not on PATH: %s", p.qemu, advice)
	}
	p.qemu = path
	for _, share := range []string{filepath.Join(path, "../../share"), "/usr/share", "/usr/local/share", "/opt/homebrew/share"} {
		for _, f := range candidates {
			p.firmware = firmware{filepath.Join(share, f.code), filepath.Join(share, f.vars)}
			if canOpen(p.firmware.code, os.O_RDONLY) && canOpen(p.firmware.vars, os.O_RDONLY) {
				return p, nil
			}
		}
	}
	return p, fmt.Errorf("found no UEFI firmware for %s, such as /usr/share/%s: %s", p.arch, candidates[0].code, advice)
}

// hypervisor names the accelerator that is worth a try, if there is one.
func (p platform) hypervisor() string {
	switch {
	case p.arch != runtime.GOARCH:
		return ""
	case runtime.GOOS == "darwin":
		return "hvf"
	case canOpen("/dev/kvm", os.O_RDWR):
		return "kvm"
	}
	return ""
}

func canOpen(path string, flag int) bool {
	f, err := os.OpenFile(path, flag, 0)
	return err == nil && f.Close() == nil
}
